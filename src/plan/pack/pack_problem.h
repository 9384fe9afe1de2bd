// What the packing methods share: the problem in its simplest form, and a bound on effort.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "core/system/interrupt.h"

namespace wherry::packing {

// Time is cut into sections, each a largest set of boxes that are live together.
struct Box {
  int first = 0;
  int end = 0;
  int64_t size = 0;  // In units of the sizes' greatest common divisor.

  bool meets(const Box& other) const { return first < other.end && other.first < end; }
  int width() const { return end - first; }
};

struct Problem {
  std::vector<Box> boxes;
  int sections = 0;
};

using Offsets = std::vector<int64_t>;

class Effort {
 public:
  Effort(int64_t work, std::optional<double> seconds) : left_(work), seconds_(seconds) {}

  void spend(int64_t steps) {
    left_ -= steps;
    until_clock_ -= steps;
    if (!seconds_ || until_clock_ > 0) return;
    until_clock_ = kStepsPerClock;
    poll_interrupt();
    if (std::chrono::duration<double>(Clock::now() - start_).count() >= *seconds_) left_ = 0;
  }
  bool exhausted() const { return left_ <= 0; }
  int64_t left() const { return left_; }

 private:
  using Clock = std::chrono::steady_clock;
  static constexpr int64_t kStepsPerClock = 200'000;
  int64_t left_;
  int64_t until_clock_ = 0;
  std::optional<double> seconds_;
  Clock::time_point start_ = Clock::now();
};

// Puts each box in turn at the lowest offset that is free throughout its life.
Offsets first_fit(const Problem& problem, std::span<const int> order, Effort& effort);

enum class Outcome : uint8_t { Found, Impossible, GaveUp };

// The search recurses once for each box, and a step of it visits them all.
inline constexpr int kMaxSearchBoxes = 2000;

// Searches for offsets within the capacity until `steps` or the effort are spent. Each `attempt`
// takes another path. `offsets` means something only after Found.
Outcome search(const Problem& problem, int64_t capacity, int64_t steps, uint64_t attempt,
               Effort& effort, Offsets& offsets);

}  // namespace wherry::packing
