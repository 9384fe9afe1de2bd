// First fit. A segment tree over time holds the bytes taken, merged into runs, so that a tall stack
// of long-lived buffers costs a later buffer one step and not one for each.
#include <algorithm>
#include <bit>

#include "plan/pack/pack_problem.h"

namespace wherry::packing {
namespace {

struct Run {
  int64_t low;
  int64_t high;
};

// Sorted, and no two touch.
using Runs = std::vector<Run>;

void add_run(Runs& runs, Run run) {
  const auto first =
      std::partition_point(runs.begin(), runs.end(), [&](Run r) { return r.high < run.low; });
  auto last = first;
  for (; last != runs.end() && last->low <= run.high; ++last) {
    run = {std::min(run.low, last->low), std::max(run.high, last->high)};
  }
  if (first == last) {
    runs.insert(first, run);
  } else {
    *first = run;
    runs.erase(first + 1, last);
  }
}

class Occupancy {
 public:
  explicit Occupancy(int sections)
      : leaves_(static_cast<int>(std::bit_ceil(static_cast<unsigned>(sections)))),
        throughout_(2 * static_cast<size_t>(leaves_)),
        anywhere_(2 * static_cast<size_t>(leaves_)) {}

  int64_t place(const Box& box, Effort& effort) {
    inside_.clear();
    across_.clear();
    cover(box, 1, 0, leaves_);
    cursors_.clear();
    for (int node : inside_) watch(anywhere_[node]);
    for (int node : across_) watch(throughout_[node]);

    const int64_t offset = lowest_gap(box.size, effort);
    const Run run{offset, offset + box.size};
    for (int node : inside_) {
      if (node < leaves_) add_run(throughout_[node], run);
      add_run(anywhere_[node], run);
    }
    for (int node : across_) add_run(anywhere_[node], run);
    effort.spend(kStepsPerNode * std::ssize(inside_) + kStepsPerNode * std::ssize(across_));
    return offset;
  }

 private:
  static constexpr int64_t kStepsPerNode = 12;

  // Sorts the nodes that the box touches into those within its life and those partly outside it.
  void cover(const Box& box, int node, int first, int end) {
    if (end <= box.first || box.end <= first) return;
    if (box.first <= first && end <= box.end) {
      inside_.push_back(node);
      return;
    }
    across_.push_back(node);
    const int middle = first + (end - first) / 2;
    cover(box, 2 * node, first, middle);
    cover(box, 2 * node + 1, middle, end);
  }

  void watch(const Runs& runs) {
    if (!runs.empty()) cursors_.emplace_back(runs);
  }

  int64_t lowest_gap(int64_t size, Effort& effort) {
    int64_t offset = 0;
    int64_t steps = 0;
    for (int64_t before = -1; before != offset;) {
      before = offset;
      for (std::span<const Run>& runs : cursors_) {
        size_t passed = 0;
        for (; passed < runs.size() && runs[passed].low < offset + size; ++passed) {
          offset = std::max(offset, runs[passed].high);
        }
        runs = runs.subspan(passed);
        steps += 1 + static_cast<int64_t>(passed);
      }
    }
    effort.spend(steps);
    return offset;
  }

  int leaves_;
  std::vector<Runs> throughout_;  // Taken by boxes that span the node and not its parent.
  std::vector<Runs> anywhere_;    // Taken by those, and by the boxes of every node below.
  std::vector<int> inside_;
  std::vector<int> across_;
  std::vector<std::span<const Run>> cursors_;
};

}  // namespace

Offsets first_fit(const Problem& problem, std::span<const int> order, Effort& effort) {
  Occupancy occupancy(problem.sections);
  Offsets offsets(problem.boxes.size());
  for (int index : order) offsets[index] = occupancy.place(problem.boxes[index], effort);
  return offsets;
}

}  // namespace wherry::packing
