// Products of float64 and of integers, in plain loops over small converted blocks.
#include <algorithm>
#include <array>

#include "kernels/gemm/routes.h"

namespace wherry::kernels {
namespace {

constexpr int64_t kSide = 32;

template <class T>
using Square = std::array<T, kSide * kSide>;

// For at most kSide rows and columns. Integers are summed as unsigned ones, so that they wrap.
template <class T>
void exact_block(const Product& product, DType dtype) {
  const auto plane = [&](Square<T>& square) {
    return Plane{reinterpret_cast<std::byte*>(square.data()), dtype, kSide, 1};
  };
  Square<T> sums{};
  Square<T> a;
  Square<T> b{};
  for (int64_t first = 0; first < product.depth; first += kSide) {
    const int64_t depth = std::min(kSide, product.depth - first);
    convert(from(product.a, 0, first), plane(a), product.rows, depth);
    convert(from(product.b, first, 0), plane(b), depth, product.columns);
    for (int64_t i = 0; i < product.rows; ++i) {
      for (int64_t k = 0; k < depth; ++k) {
        const T left = a[i * kSide + k];
#pragma GCC unroll 16
        for (int64_t j = 0; j < kSide; ++j) sums[i * kSide + j] += left * b[k * kSide + j];
      }
    }
  }
  for (const std::optional<Plane>& term : {product.addend, product.bias}) {
    if (!term) continue;
    convert(*term, plane(b), product.rows, product.columns);
    for (int64_t i = 0; i < product.rows * kSide; ++i) sums[i] += b[i];
  }
  convert(plane(sums), product.out, product.rows, product.columns);
}

}  // namespace

void exact_product(const Product& product) {
  const DType dtype = working_type(product.a.dtype);
  for (int64_t i = 0; i < product.rows; i += kSide) {
    for (int64_t j = 0; j < product.columns; j += kSide) {
      const Product part = product.part(i, std::min(kSide, product.rows - i), j,
                                        std::min(kSide, product.columns - j));
      (dtype == DType::Float64 ? exact_block<double> : exact_block<uint64_t>)(part, dtype);
    }
  }
}

}  // namespace wherry::kernels
