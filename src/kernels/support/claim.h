// Hands items to whichever thread is free, since cores differ in speed and in load.
#pragma once

#include <atomic>
#include <span>

#include "kernels/support/parallel.h"

namespace wherry::kernels {

// Calls body(part, item) for each of `count` items. No result may depend on which part does it.
template <class Body>
void claim_items(int parts, int64_t count, const Body& body) {
  std::atomic<int64_t> next = parts;
  run_parts(parts, [&](int part) {
    for (int64_t item = part; item < count; item = next++) body(part, item);
  });
}

// Calls body(begin, end) for ranges that cover [0, count) and start at multiples of `unit`. They
// shrink as the work runs out, so that threads read long runs and still end together.
template <class Body>
void claim_ranges(int parts, int64_t count, int64_t unit, const Body& body) {
  if (parts == 1 || count <= unit) return body(0, count);
  std::atomic<int64_t> next = 0;
  run_parts(parts, [&](int /*part*/) {
    for (int64_t begin = next; begin < count;) {
      const int64_t end = std::min(count, begin + ceil_div(count - begin, 2 * parts * unit) * unit);
      if (!next.compare_exchange_weak(begin, end)) continue;
      body(begin, end);
      begin = next;
    }
  });
}

// Work in groups that are costly to begin, and that each have the same rows. A thread keeps to a
// group while it has rows. Once all groups are begun, it joins the one that has the most left.
class SharedRows {
 public:
  // There is a counter for each group.
  SharedRows(std::span<int64_t> counters, int64_t rows, int parts)
      : counters_(counters), rows_(rows), begun_(parts) {
    std::ranges::fill(counters, 0);
  }

  int64_t first_group(int part) const { return part % std::ssize(counters_); }

  // A group that no thread has begun, or -1. The caller must see to it that its rows are claimed.
  int64_t new_group() {
    const int64_t group = begun_++;
    return group < std::ssize(counters_) ? group : -1;
  }

  bool has_rows(int64_t group) const { return std::atomic_ref(counters_[group]).load() < rows_; }

  // -1 if every group is begun, and none has `worth` rows left.
  int64_t next_group(int64_t worth) {
    if (const int64_t group = new_group(); group >= 0) return group;
    int64_t best = -1;
    for (int64_t group = 0; group < std::ssize(counters_); ++group) {
      const int64_t left = rows_ - std::atomic_ref(counters_[group]).load();
      if (left < worth) continue;
      worth = left;
      best = group;
    }
    return best;
  }

  // The first of the caller's next `count` rows. It may lie past the last.
  int64_t claim(int64_t group, int64_t count) {
    return std::atomic_ref(counters_[group]).fetch_add(count);
  }

 private:
  std::span<int64_t> counters_;
  int64_t rows_;
  std::atomic<int64_t> begun_;
};

}  // namespace wherry::kernels
