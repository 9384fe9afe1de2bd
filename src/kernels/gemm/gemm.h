// Matrix products on strided memory, for the kernels that are built on them.
#pragma once

#include <optional>

#include "core/kernel_context.h"
#include "kernels/support/convert.h"

namespace wherry::kernels {

// The part of a matrix that starts at this element. A scratch query's matrices have no data.
inline Plane from(const Plane& x, int64_t row, int64_t column) {
  const int64_t skipped = (row * x.row_step + column * x.column_step) * itemsize(x.dtype);
  return {x.data == nullptr ? nullptr : x.data + skipped, x.dtype, x.row_step, x.column_step};
}

inline Plane transposed(const Plane& x) { return {x.data, x.dtype, x.column_step, x.row_step}; }

template <class T>
Plane row_major(T* data, int64_t row_step) {
  return {reinterpret_cast<std::byte*>(data), kDTypeOf<T>, row_step, 1};
}

// The last two dimensions of x. One that is missing or of size 1 gets step 0, so it broadcasts.
inline Plane plane_of(const View& x) {
  const auto step = [&](int64_t dim) {
    return x.ndim() >= -dim && x.shape[dim] != 1 ? x.strides[dim] : 0;
  };
  return {x.data, x.dtype, step(-2), step(-1)};
}

// out = a @ b + addend + bias. Sums are kept in a's working type, and the factors are rounded to
// bfloat16 only if a is bfloat16. `out` has a step of 1, and may be the very addend.
struct Product {
  int64_t rows;
  int64_t columns;
  int64_t depth;
  Plane a;
  Plane b;
  Plane out;
  std::optional<Plane> addend;
  std::optional<Plane> bias;  // One row for all. The columns of `out` must then have step 1.

  // A rectangle of the result.
  Product part(int64_t row, int64_t row_count, int64_t column, int64_t column_count) const;
  Product transposed() const;
  int64_t work() const { return rows * columns * depth; }
};

// Multiply-adds that are worth a thread.
inline constexpr int64_t kProductGrain = int64_t{1} << 19;

// These take the threads and the scratch from the context, and may use oneDNN.
int64_t gemm_scratch(const Context& ctx, const Product& product);
void gemm(const Context& ctx, const Product& product);

// These never throw, so they serve inside parallel regions too, with one thread.
int64_t native_gemm_scratch(int threads, const Product& product);
void native_gemm(int threads, const Product& product, std::byte* scratch);

}  // namespace wherry::kernels
