// Vector loops over a block of n floats or doubles, shared by the kernels that work on lanes. An
// output may be the very same elements as an input.
#pragma once

#include <cstdint>

#include "kernels/support/lane.h"

namespace wherry::kernels {

template <class T>
struct BlockMath {
  T (*sum)(const T* x, int64_t n);
  T (*dot)(const T* a, const T* b, int64_t n);
  // The sum of (x - center)^2.
  T (*squares)(const T* x, T center, int64_t n);
  // The greatest of sign * x, or NaN if there is one.
  T (*max)(const T* x, T sign, int64_t n);
  // The sum of exp(x - shift). `out` gets the terms times `scale`. If it is null, `shift` must be
  // the greatest x of the whole sum.
  T (*exp)(const T* x, T shift, T scale, T* out, int64_t n);
  // out = (x - shift) * scale + offset.
  void (*affine)(const T* x, T shift, T scale, T offset, T* out, int64_t n);
  // out = a + scale * b.
  void (*add)(const T* a, const T* b, T scale, T* out, int64_t n);
  // out = (a - shift) * b.
  void (*multiply)(const T* a, T shift, const T* b, T* out, int64_t n);
  // totals += x.
  void (*accumulate)(const T* x, double* totals, int64_t n);
};

// The loops for this CPU.
template <class T>
const BlockMath<T>& block_math();

// The sum of exp(x) is sum * exp(top).
struct ExpSum {
  double top;
  double sum;
};

// Reads the lane once, as T.
template <class T>
ExpSum exp_sum(const Lane& x, int64_t length);

}  // namespace wherry::kernels
