// Matrix products on strided memory, for the kernels that are built on them.
#pragma once

#include <optional>

#include "core/kernel_context.h"
#include "kernels/gemm/factor.h"

namespace wherry::kernels {

// A deeper thin term gains nothing from sharing a pass, and would need more scratch.
inline constexpr int64_t kMostThinDepth = 128;

// A second product of little depth, such as LoRA's, which is added in the same pass.
struct ThinTerm {
  int64_t depth;
  Plane a;
  Plane b;
};

// out = a @ b + addend + bias. Sums are kept in a's working type, and the factors are rounded to
// bfloat16 only if a is bfloat16. `out` has a step of 1, and may be the very addend.
struct Product {
  int64_t rows;
  int64_t columns;
  int64_t depth;
  Plane a;
  Factor b;
  Plane out;
  std::optional<Plane> addend;
  std::optional<Plane> bias;      // One row for all. The columns of `out` must then have step 1.
  std::optional<ThinTerm> thin;   // Only if a and out are float32, and out's columns have step 1.
  std::optional<Plane> packed_a;  // The cells that pack_integer_rows() makes of a.
  Precision precision = Precision::Highest;

  // A rectangle of the result.
  Product part(int64_t row, int64_t row_count, int64_t column, int64_t column_count) const;
  // The terms from some range of the depth, added to `out` unless they are the first.
  Product slab(int64_t first, int64_t count) const;
  Product thin_product() const;  // The thin term, added to `out`.
  Product transposed() const;
  int64_t work() const { return rows * columns * depth; }
};

// Multiply-adds that are worth a thread.
inline constexpr int64_t kProductGrain = int64_t{1} << 19;

// Whether a product of these sizes is quicker in 16-bit integers, with their packing.
bool repays_integers(int64_t rows, int64_t columns, int64_t depth, bool a_is_packed);

// These take the threads and the scratch from the context, and may use oneDNN.
int64_t gemm_scratch(const Context& ctx, const Product& product);
void gemm(const Context& ctx, const Product& product);

// These never throw, so they serve inside parallel regions too, with one thread.
int64_t native_gemm_scratch(int threads, const Product& product);
void native_gemm(int threads, const Product& product, std::byte* scratch);

}  // namespace wherry::kernels
