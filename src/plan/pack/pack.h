// Gives buffers with known lifetimes their offsets in one arena.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

namespace wherry {

// A buffer that is live during [first, end). With first == end or size == 0 it takes no room and
// gets offset 0.
struct PackItem {
  int64_t first = 0;
  int64_t end = 0;
  int64_t size = 0;
};

struct PackOptions {
  // Stop as soon as the arena is this small. With none, go on to live_bytes or the end of the work.
  std::optional<int64_t> capacity;
  // Sizes are rounded up to a multiple of this, and so every offset is one.
  int64_t alignment = 1;
  // The bound on all that follows the first fit, in steps of a few nanoseconds. It is counted, not
  // timed, so equal inputs give equal offsets. Zero gives the first fit alone.
  int64_t work = 10'000'000;
  // A bound in time as well; results then depend on the machine.
  std::optional<double> seconds;
};

struct Packing {
  std::vector<int64_t> offsets;  // One for each item.
  int64_t arena_bytes = 0;       // Above the capacity if nothing that fits was found.
  int64_t live_bytes = 0;        // The most bytes live at once: no arena can be smaller.
};

// The smallest packing found: first fit by size, then other orders, then an exact search.
Packing pack(std::span<const PackItem> items, const PackOptions& options = {});

int64_t most_live_bytes(std::span<const PackItem> items, int64_t alignment = 1);

// Throws unless every item lies within the arena and no two that are live at once overlap. It
// shares no code with pack().
void check_packing(std::span<const PackItem> items, std::span<const int64_t> offsets,
                   int64_t arena_bytes);

}  // namespace wherry
