// Each thread's own arrays in a kernel's scratch.
#pragma once

#include "kernels/support/scratch.h"

namespace wherry::kernels {

// Workers of one size, side by side in the scratch. A Worker's constructor takes its arrays.
template <class Worker, class Problem>
class Workers {
 public:
  Workers(const Problem& problem, Scratch& scratch, int64_t count) : problem_(problem) {
    Scratch counter;
    [[maybe_unused]] const Worker counted(problem, counter);
    bytes_ = counter.bytes();
    memory_ = scratch.take<std::byte>(checked_product(count, bytes_));
  }

  Worker operator[](int64_t index) const {
    Scratch scratch(Context{.scratch = {memory_ + index * bytes_, static_cast<size_t>(bytes_)}});
    return Worker(problem_, scratch);
  }

 private:
  const Problem& problem_;
  int64_t bytes_;
  std::byte* memory_;
};

}  // namespace wherry::kernels
