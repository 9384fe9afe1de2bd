// The proof of a packing: a sweep through time that keeps the live items sorted by offset.
#include <algorithm>
#include <map>

#include "core/error.h"
#include "plan/pack/pack.h"

namespace wherry {

void check_packing(std::span<const PackItem> items, std::span<const int64_t> offsets,
                   int64_t arena_bytes) {
  require(items.size() == offsets.size(), "the packing has {} offsets for {} buffers",
          offsets.size(), items.size());
  struct Event {
    int64_t time;
    bool starts;
    size_t item;
    auto operator<=>(const Event&) const = default;
  };
  std::vector<Event> events;
  for (size_t i = 0; i < items.size(); ++i) {
    if (items[i].size == 0 || items[i].first >= items[i].end) continue;
    require(offsets[i] >= 0 && offsets[i] <= arena_bytes - items[i].size,
            "buffer {} ({} bytes at offset {}) lies outside the arena of {} bytes", i,
            items[i].size, offsets[i], arena_bytes);
    events.push_back({items[i].first, true, i});
    events.push_back({items[i].end, false, i});
  }
  std::ranges::sort(events);

  std::map<int64_t, size_t> live;
  for (const auto& [time, starts, item] : events) {
    if (!starts) {
      live.erase(offsets[item]);
      continue;
    }
    // Live items are disjoint, so the last one that starts below this item's top ends highest.
    const auto above = live.lower_bound(offsets[item] + items[item].size);
    if (above != live.begin()) {
      const size_t below = std::prev(above)->second;
      require(offsets[below] + items[below].size <= offsets[item],
              "buffers {} and {} overlap at offset {}, and both are live at time {}", below, item,
              std::max(offsets[below], offsets[item]), time);
    }
    live.emplace(offsets[item], item);
  }
}

}  // namespace wherry
