// A finished plan, and the ways to get one.
#pragma once

#include "plan/schedule/reuse.h"

namespace wherry::plan {

// For one call.
struct Totals {
  int64_t flops = 0;
  int64_t repeated_flops = 0;
  int64_t bytes_moved = 0;
  int64_t read_bytes = 0;
  int64_t written_bytes = 0;
  double seconds = 0;        // By the cost model.
  double extra_seconds = 0;  // Of those, for repeats and for waiting on the disk.
};

// Things that last for some steps, sorted by when they start and by when they end.
struct Timeline {
  std::vector<int32_t> starts;
  std::vector<int32_t> ends;
};

struct Plan {
  Program program;
  Schedule schedule;
  Slots slots;
  Timeline transfers;                         // Read and Write steps.
  Timeline arena_slots;                       // Those with bytes.
  std::vector<graph::BufferId> sent_to_disk;  // In memory until the plan runs.
  int64_t backing_bytes = 0;                  // Of the buffers that outlive the call in memory.
  int64_t arena_bytes = 0;
  int64_t live_bytes = 0;
  int64_t spill_bytes = 0;  // The size of the scratch file.
  Totals totals;
  bool reuses = true;

  int64_t memory_bytes() const { return backing_bytes + arena_bytes; }
};

// The quickest plan found whose memory_bytes() are at most `available_bytes`. If there is none, it
// gives the smallest plan, which depends neither on `available_bytes` nor on the budget: so
// whatever that one needs is always enough.
Plan make_plan(const graph::Graph& graph, const Options& options,
               std::optional<int64_t> available_bytes);

// Simulates the plan's memory and disk, and throws unless every op finds its inputs, no live bytes
// are overwritten, and every result is written back. It shares no reasoning with the passes.
void check_plan(const Plan& plan);

}  // namespace wherry::plan
