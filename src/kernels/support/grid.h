// Walks the elements of several strided tensors together.
#pragma once

#include <algorithm>
#include <array>
#include <span>

#include "core/layout.h"

namespace wherry::kernels {

// A nest of loops with a step in each of N tensors for each loop. Loops that can be one are merged.
template <size_t N>
class Grid {
 public:
  using Offsets = std::array<int64_t, N>;
  struct Axis {
    int64_t size = 1;
    Offsets steps{};
  };

  // Adds a loop inside the others.
  void add(int64_t size, const Offsets& steps) {
    if (size == 1) return;
    Axis& last = axes_[ndim_ - 1];
    bool follows = true;
    for (size_t k = 0; k < N; ++k) follows = follows && last.steps[k] == steps[k] * size;
    if (follows || last.size == 1) {
      last = {last.size * size, steps};
    } else {
      axes_[ndim_++] = {size, steps};
    }
  }

  std::span<Axis> axes() { return {axes_.data(), ndim_}; }
  const Axis& inner() const { return axes_[ndim_ - 1]; }
  int64_t count() const {
    int64_t total = 1;
    for (size_t d = 0; d < ndim_; ++d) total *= axes_[d].size;
    return total;
  }

  // body(offsets, count) for positions [begin, end), in runs of the inner loop of at most
  // `longest`.
  template <class Body>
  void for_runs(int64_t begin, int64_t end, int64_t longest, const Body& body) const {
    if (begin >= end) return;
    std::array<int64_t, kMaxDims> place{};
    Offsets offsets{};
    const auto advance = [&](size_t d, int64_t by) {
      place[d] += by;
      for (size_t k = 0; k < N; ++k) offsets[k] += by * axes_[d].steps[k];
    };
    int64_t rest = begin;
    for (size_t d = ndim_; rest > 0; rest /= axes_[d].size) {
      --d;
      advance(d, rest % axes_[d].size);
    }
    while (begin < end) {
      size_t d = ndim_ - 1;
      const int64_t run = std::min({end - begin, axes_[d].size - place[d], longest});
      body(offsets, run);
      begin += run;
      for (advance(d, run); d > 0 && place[d] == axes_[d].size; advance(--d, 1)) {
        advance(d, -place[d]);
      }
    }
  }

  // body(offsets) for each of the positions [begin, end).
  template <class Body>
  void for_each(int64_t begin, int64_t end, const Body& body) const {
    for_runs(begin, end, end, [&](Offsets offsets, int64_t run) {
      for (int64_t i = 0; i < run; ++i) {
        body(offsets);
        for (size_t k = 0; k < N; ++k) offsets[k] += inner().steps[k];
      }
    });
  }

 private:
  std::array<Axis, kMaxDims> axes_;
  size_t ndim_ = 1;
};

// x's dimensions, from the largest stride to the smallest.
inline Dims dims_by_stride(const Layout& x) {
  Dims order;
  for (int64_t dim = 0; dim < x.ndim(); ++dim) {
    order.push_back(dim);
    for (int64_t i = dim; i > 0 && x.strides[order[i - 1]] < x.strides[dim]; --i) {
      std::swap(order[i - 1], order[i]);
    }
  }
  return order;
}

}  // namespace wherry::kernels
