// Which results lie on which inputs, with a reason for every permission that is not taken.
#pragma once

#include "plan/schedule/schedule.h"

namespace wherry::plan {

using SlotId = int32_t;

// Memory that holds one instance after another, each made on top of the one before.
struct Slot {
  int64_t bytes = 0;
  BackingId backing = kNone;  // kNone in the arena.
  StepId first = 0;
  StepId last = 0;
  int64_t offset = 0;  // In the arena.
};

struct Slots {
  std::vector<Slot> slots;
  std::vector<SlotId> of_instance;
  std::vector<SlotId> of_scratch;  // For each step; kNone if it has none.
  std::vector<StepId> last_use;    // Of each instance.

  const Slot& holding(InstanceId instance) const { return slots[of_instance[instance]]; }
};

// For each result in the arena, the read that it lies on, or kNone. `dies` takes a read's position.
template <class Dies>
std::vector<int32_t> pick_overlays(const Program& program, const Op& op, bool reuse, Dies dies) {
  std::vector<int32_t> hosts(op.results.size(), kNone);
  for (const Overlay& overlay : op.overlays) {
    const auto read = static_cast<int32_t>(overlay.read);
    if ((reuse || overlay.is_prior) && hosts[overlay.result] == kNone &&
        program.in_arena(op.results[overlay.result].value) && program.in_arena(op.reads[read]) &&
        std::ranges::count(hosts, read) == 0 && dies(overlay.read)) {
      hosts[overlay.result] = read;
    }
  }
  return hosts;
}

Slots decide_reuse(const Program& program, const Schedule& schedule, bool reuse);

// Starts reads early and lets writes run on, as far as that helps and fits in `arena_bytes`. Fills
// the steps' `begin` and `end`, and lengthens the lives of the packed slots, which it may move.
void overlap_transfers(const Program& program, Schedule& schedule, Slots& slots,
                       int64_t arena_bytes);

// The bytes of the arena that are live at each step.
std::vector<int64_t> live_profile(const Slots& slots);

// What each slot holds at `step`, or holds first if it is still empty then. kNone for scratch.
std::vector<ValueId> values_in_slots(const Schedule& schedule, const Slots& slots, StepId step);

// A line for each permission of a step's op: taken, or why not.
std::vector<std::string> explain_reuse(const Program& program, const Schedule& schedule,
                                       const Slots& slots, StepId step, bool reuse);

}  // namespace wherry::plan
