// Live bytes by step, with additions and maxima over ranges of steps.
#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <vector>

namespace wherry::plan {

class Profile {
 public:
  explicit Profile(const std::vector<int64_t>& live)
      : leaves_(std::bit_ceil(live.size())), most_(2 * leaves_), added_(2 * leaves_) {
    std::ranges::copy(live, most_.begin() + static_cast<ptrdiff_t>(leaves_));
    for (size_t i = leaves_; i-- > 1;) most_[i] = std::max(most_[2 * i], most_[2 * i + 1]);
  }

  int64_t most() const { return most_[1]; }
  // Over steps [first, end); 0 if there are none.
  int64_t most(size_t first, size_t end) const {
    return first < end ? most(first, end, 1, 0, leaves_) : 0;
  }
  void add(size_t first, size_t end, int64_t bytes) {
    if (first < end) add(first, end, bytes, 1, 0, leaves_);
  }

 private:
  int64_t most(size_t first, size_t end, size_t node, size_t low, size_t high) const {
    if (first <= low && high <= end) return most_[node];
    const size_t middle = (low + high) / 2;
    if (end <= middle) return added_[node] + most(first, end, 2 * node, low, middle);
    if (middle <= first) return added_[node] + most(first, end, 2 * node + 1, middle, high);
    return added_[node] + std::max(most(first, end, 2 * node, low, middle),
                                   most(first, end, 2 * node + 1, middle, high));
  }

  void add(size_t first, size_t end, int64_t bytes, size_t node, size_t low, size_t high) {
    if (end <= low || high <= first) return;
    if (first <= low && high <= end) {
      most_[node] += bytes;
      added_[node] += bytes;
      return;
    }
    add(first, end, bytes, 2 * node, low, (low + high) / 2);
    add(first, end, bytes, 2 * node + 1, (low + high) / 2, high);
    most_[node] = std::max(most_[2 * node], most_[2 * node + 1]) + added_[node];
  }

  size_t leaves_;
  std::vector<int64_t> most_;
  std::vector<int64_t> added_;
};

}  // namespace wherry::plan
