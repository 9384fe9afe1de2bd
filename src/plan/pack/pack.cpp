#include "plan/pack/pack.h"

#include <algorithm>
#include <limits>
#include <numeric>
#include <tuple>

#include "core/error.h"
#include "plan/pack/pack_problem.h"

namespace wherry {
namespace {

using packing::Box;
using packing::Effort;
using packing::Offsets;
using packing::Outcome;
using packing::Problem;

// Keeps the sum of any few offsets and sizes within 64 bits.
constexpr int64_t kMaxTotalBytes = int64_t{1} << 60;
constexpr size_t kMaxItems = size_t{1} << 24;

struct Reduced {
  Problem problem;
  std::vector<size_t> items;  // The item of each box.
  int64_t unit = 0;           // Bytes in a unit of size.
  int64_t most_live = 0;      // In units.
};

Reduced reduce(std::span<const PackItem> items, int64_t alignment) {
  require_value(alignment > 0, "pack: the alignment is {}, and must be positive", alignment);
  require_value(items.size() <= kMaxItems, "pack: {} buffers are more than the limit of {}",
                items.size(), kMaxItems);
  struct Event {
    int64_t time;
    bool starts;
    int box;
    auto operator<=>(const Event&) const = default;
  };
  Reduced reduced;
  std::vector<Box>& boxes = reduced.problem.boxes;
  std::vector<Event> events;
  int64_t total = 0;
  for (size_t i = 0; i < items.size(); ++i) {
    const auto [first, end, size] = items[i];
    require_value(size >= 0, "pack: buffer {} has the negative size {}", i, size);
    require_value(first <= end, "pack: buffer {} ends at {}, before it starts at {}", i, end,
                  first);
    if (size == 0 || first == end) continue;
    require_value(size <= kMaxTotalBytes - total, "pack: the sizes add up to more than 2^60 bytes");
    const int64_t padded = checked_product((size - 1) / alignment + 1, alignment);
    total = checked_sum(total, padded);
    events.push_back({first, true, static_cast<int>(boxes.size())});
    events.push_back({end, false, static_cast<int>(boxes.size())});
    boxes.push_back({.size = padded});
    reduced.items.push_back(i);
    reduced.unit = std::gcd(reduced.unit, padded);
  }
  for (Box& box : boxes) box.size /= reduced.unit;

  // A section closes where a run of starts is followed by an end.
  std::ranges::sort(events);
  int& section = reduced.problem.sections;
  int64_t live = 0;
  bool growing = false;
  for (const Event& event : events) {
    Box& box = boxes[event.box];
    if (growing && !event.starts) ++section;
    growing = event.starts;
    (event.starts ? box.first : box.end) = section;
    live += event.starts ? box.size : -box.size;
    reduced.most_live = std::max(reduced.most_live, live);
  }
  return reduced;
}

// Keeps the lowest packing that it is offered.
class Packer {
 public:
  Packer(const Problem& problem, int64_t goal, Effort effort)
      : problem_(problem), goal_(goal), effort_(effort) {}

  int64_t height() const { return height_; }
  const Offsets& offsets() const { return best_; }
  bool done() const { return height_ <= goal_ || effort_.exhausted(); }

  // Boxes with equal keys go by life and then by time, which stacks them without gaps.
  template <class Key>
  void fit_by(Key key) {
    std::vector<int> order(problem_.boxes.size());
    std::iota(order.begin(), order.end(), 0);
    const auto rank = [&](int i) {
      const Box& box = problem_.boxes[i];
      return std::tuple(key(box), box.width(), box.size, -box.first, -i);
    };
    std::ranges::sort(order, [&](int a, int b) { return rank(a) > rank(b); });
    if (offer(packing::first_fit(problem_, order, effort_))) order_ = std::move(order);
  }

  // Moves the boxes that stick out halfway to the front of the order, and fits again.
  void promote_highest(int rounds) {
    Offsets offsets = best_;
    for (; rounds > 0 && !done(); --rounds) {
      const int64_t bar = goal_ + (height_ - goal_) / 2;
      for (auto at = order_.begin(); at != order_.end(); ++at) {
        if (offsets[*at] + problem_.boxes[*at].size <= bar) continue;
        std::rotate(order_.begin() + (at - order_.begin()) / 2, at, at + 1);
      }
      offsets = packing::first_fit(problem_, order_, effort_);
      offer(offsets);
    }
  }

  // With `settle`, anything lower than the best so far is worth having, not only the goal.
  void search(bool settle) {
    Offsets offsets;
    uint64_t attempt = 0;
    if (!settle) {
      if (packing::search(problem_, goal_, effort_.left(), attempt, effort_, offsets) ==
          Outcome::Found) {
        offer(offsets);
      }
      return;
    }
    for (int64_t steps = kFirstSearchSteps; !done(); steps = std::min(2 * steps, kMaxTotalBytes)) {
      // First the goal itself, then a bisection between what failed and what is known to work.
      for (int64_t low = goal_, capacity = goal_; low < height_ && !done();) {
        const Outcome outcome =
            packing::search(problem_, capacity, steps, attempt++, effort_, offsets);
        if (outcome == Outcome::Found) offer(offsets);
        if (outcome == Outcome::Impossible) goal_ = capacity + 1;
        if (outcome != Outcome::Found) low = capacity + 1;
        if (outcome == Outcome::GaveUp && height_ - low < (height_ - goal_) / 4) break;
        capacity = low + (height_ - low) / 2;
      }
    }
  }

 private:
  static constexpr int64_t kFirstSearchSteps = 1'000'000;

  bool offer(const Offsets& offsets) {
    int64_t height = 0;
    for (size_t i = 0; i < offsets.size(); ++i) {
      height = std::max(height, offsets[i] + problem_.boxes[i].size);
    }
    if (height >= height_) return false;
    height_ = height;
    best_ = offsets;
    return true;
  }

  const Problem& problem_;
  int64_t goal_;
  Effort effort_;
  int64_t height_ = std::numeric_limits<int64_t>::max();
  Offsets best_;
  std::vector<int> order_;  // Of the best first fit.
};

}  // namespace

int64_t most_live_bytes(std::span<const PackItem> items, int64_t alignment) {
  const Reduced reduced = reduce(items, alignment);
  return reduced.most_live * reduced.unit;
}

Packing pack(std::span<const PackItem> items, const PackOptions& options) {
  const Effort effort(options.work, options.seconds);
  const Reduced reduced = reduce(items, options.alignment);
  Packing result{.offsets = Offsets(items.size()), .live_bytes = reduced.most_live * reduced.unit};
  if (reduced.items.empty()) return result;

  const Problem& problem = reduced.problem;
  const int64_t goal = options.capacity ? *options.capacity / reduced.unit : reduced.most_live;
  Packer packer(problem, goal, effort);
  packer.fit_by([](const Box& box) { return box.size; });
  if (goal >= reduced.most_live) {
    const auto area = [](const Box& box) { return static_cast<double>(box.size) * box.width(); };
    if (!packer.done()) packer.fit_by([](const Box& box) { return box.width(); });
    if (!packer.done()) packer.fit_by(area);
    if (!packer.done()) packer.fit_by([](const Box& box) { return box.end; });
    if (!packer.done()) packer.fit_by([](const Box& box) { return -box.first; });
    const bool searchable = std::ssize(problem.boxes) <= packing::kMaxSearchBoxes;
    packer.promote_highest(searchable ? 16 : 256);
    if (searchable && !packer.done()) packer.search(!options.capacity);
  }

  result.arena_bytes = packer.height() * reduced.unit;
  for (size_t box = 0; box < reduced.items.size(); ++box) {
    result.offsets[reduced.items[box]] = packer.offsets()[box] * reduced.unit;
  }
  return result;
}

}  // namespace wherry
