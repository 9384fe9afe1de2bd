// What the user asks of a plan.
#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace wherry::plan {

inline constexpr int64_t kKiB = 1024;
inline constexpr int64_t kMiB = 1024 * kKiB;

// The sizes at which passes start to act. Tests lower them, so that small programs are rewritten.
struct Thresholds {
  int64_t logits_bytes = kMiB;      // Smaller logits are left whole.
  int64_t redo_bytes = 256 * kKiB;  // Smaller values are recomputed only to meet a budget.
  int64_t tile_bytes = 0;           // The size that tiles are cut for; 0 follows the budget.
  int64_t tile_rows = 64;           // The fewest rows in a tile of the loss.
  int64_t arena_limit = 0;          // A limit on the arena alone, beside the budget; 0 for none.
  int64_t large_bytes = 0;          // Larger values may be cut into tiles; 0 follows the budget.
  int64_t forced_axis = -1;  // Every op is cut along this one of its axes, if it has so many.
};

inline Thresholds& current_thresholds() {
  static Thresholds thresholds;
  return thresholds;
}

struct Options {
  int64_t budget = 0;   // Of the whole process; 0 for none.
  std::string offload;  // A folder for spilling; empty for none.
  int threads = 1;
  int64_t freed_before_run = 0;           // Resident now, and freed between prepare and execute.
  std::vector<std::string> switched_off;  // See plan/passes.h.
  Thresholds thresholds = current_thresholds();
  bool verify = false;  // Check the program after every pass. The finished plan always is.

  bool is_on(std::string_view name) const { return std::ranges::count(switched_off, name) == 0; }
};

}  // namespace wherry::plan
