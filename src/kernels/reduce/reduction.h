// Runs a reduction over any dimensions of a strided tensor, reading memory in order.
#pragma once

#include "kernels/support/lane.h"

namespace wherry::kernels {

// Elements are read as T. Each gives a term, which may depend on a parameter, and terms are merged.
template <class T>
struct Reduction {
  using Total = std::conditional_t<std::is_floating_point_v<T>, double, int64_t>;

  Total identity;
  Total (*merge)(Total, Total);
  // Merges a block's terms into one total.
  Total (*along)(const T* x, Total parameter, int64_t n);
  // Merges each term of a block into a total of its own.
  void (*across)(const T* x, const Total* parameters, Total* totals, int64_t n);

  Total parameter = 0;
  const Reduction* first_pass = nullptr;  // If there is one, its results are the parameters.
  Total divisor = 1;                      // Applied to the total before `finish`.
  Total (*finish)(Total total, Total parameter) = nullptr;
};

template <class T>
void run_reduction(const Context& ctx, const Reduction<T>& reduction, const View& x,
                   const Dims& dims, const View& out);

}  // namespace wherry::kernels
