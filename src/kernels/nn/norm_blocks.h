// The vector loops of layer_norm and rms_norm, over a block of one row.
#pragma once

#include <array>
#include <cstdint>

namespace wherry::kernels {

template <class T>
struct NormBlock {
  const T* x;
  const T* weight;  // May be null.
  T mean;
  T rstd;
  int64_t n;
};

// Below, y is (x - mean) * rstd, and h is grad * weight.
template <class T>
struct NormLoops {
  // out = y * weight + bias. The bias may be null.
  void (*forward)(NormBlock<T> block, const T* bias, T* out);
  // The sums of h and of h * y. Unless null, dweight gains grad * y and dbias gains grad.
  std::array<T, 2> (*sums)(NormBlock<T> block, const T* grad, T* dweight, T* dbias);
  // dx = (h - offset - y * slope) * rstd.
  void (*backward)(NormBlock<T> block, const T* grad, T offset, T slope, T* dx);
};

// The loops for this CPU.
template <class T>
NormLoops<T> norm_loops();

}  // namespace wherry::kernels
