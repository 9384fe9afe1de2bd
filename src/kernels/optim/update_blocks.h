// The vector loops of the optimizer updates.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace wherry::kernels {

// The step follows grad * grad_scale + decay * param, and starts from param * shrink.
struct UpdateRule {
  double grad_scale = 1;
  double decay = 0;
  double shrink = 1;
  double rate = 0;
  double kept = 0;   // The share of the velocity or first moment that stays,
  double taken = 0;  // and the gradient's.
  double beta2 = 0;
  double correction = 1;  // Multiplies the root of the second moment.
  double eps = 0;
  bool nesterov = false;
};

// A parameter and at most three tensors of state.
inline constexpr size_t kMaxUpdated = 4;

// The tensors that an update does not have are null.
template <class T>
struct UpdateBlock {
  const T* grad;
  std::array<const T*, kMaxUpdated> from;
  std::array<T*, kMaxUpdated> to;
  int64_t n;
};

template <class T>
struct UpdateLoops {
  void (*descend)(const UpdateRule& rule, UpdateBlock<T> block);
  void (*adam)(const UpdateRule& rule, UpdateBlock<T> block);
};

// The loops for this CPU.
template <class T>
UpdateLoops<T> update_loops();

}  // namespace wherry::kernels
