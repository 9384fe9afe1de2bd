// Cuts a kernel's scratch into arrays.
#pragma once

#include "core/kernel_context.h"

namespace wherry::kernels {

// A default-constructed Scratch only counts, so one function can lay out the arrays for both
// `name_scratch`, which returns bytes(), and the kernel.
class Scratch {
 public:
  Scratch() = default;
  explicit Scratch(const Context& ctx) : memory_(ctx.scratch), counting_(false) {}

  // The bytes that take<T>(count) uses. Each array starts on a cache line.
  template <class T>
  static int64_t bytes_of(int64_t count) {
    constexpr int64_t kLine = 64;
    return checked_sum(checked_product(count, sizeof(T)), kLine - 1) / kLine * kLine;
  }

  template <class T>
  T* take(int64_t count) {
    const int64_t begin = used_;
    used_ = checked_sum(used_, bytes_of<T>(count));
    if (counting_) return nullptr;
    require(used_ <= std::ssize(memory_), "the kernel needs {} bytes of scratch, but asked for {}",
            used_, memory_.size());
    return reinterpret_cast<T*>(memory_.data() + begin);
  }

  bool counts() const { return counting_; }
  int64_t bytes() const { return used_; }

 private:
  std::span<std::byte> memory_;
  int64_t used_ = 0;
  bool counting_ = true;
};

}  // namespace wherry::kernels
