// Arithmetic shared by the kernels that slide a window over an image.
#pragma once

#include "core/dims.h"
#include "kernels/support/parallel.h"

namespace wherry::kernels {

// The last `axes` values as three, with `fill` in front.
inline Dims three_axes(const Dims& values, int64_t axes, int64_t fill) {
  return Dims::filled(3 - axes, fill) + values.from(values.size() - axes);
}

struct Interval {
  int64_t begin;
  int64_t end;
};

// The i below `count` for which start + i * step lies in [0, length).
inline Interval steps_inside(int64_t start, int64_t step, int64_t count, int64_t length) {
  const int64_t end = start >= length ? 0 : std::min(count, ceil_div(length - start, step));
  return {std::min(start >= 0 ? 0 : ceil_div(-start, step), end), end};
}

// Window i of the `count` that adaptive pooling lays over `length` elements.
inline Interval adaptive_window(int64_t i, int64_t count, int64_t length) {
  return {i * length / count, ceil_div((i + 1) * length, count)};
}

}  // namespace wherry::kernels
