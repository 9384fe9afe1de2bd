#include "runtime/slot_tracker.h"

#include "core/tracking/trace.h"

namespace wherry::runtime {

using plan::kNone;

SlotTracker::~SlotTracker() {
  for (const plan::SlotId slot : std::span(plan_.arena_slots.ends).subspan(ended_)) {
    if (plan_.slots.slots[slot].first <= now_ && started_ > 0) end(slot);
  }
}

void SlotTracker::advance(plan::StepId step) {
  now_ = step;
  const auto& [starts, ends] = plan_.arena_slots;
  const std::vector<plan::Slot>& slots = plan_.slots.slots;
  while (ended_ < ends.size() && slots[ends[ended_]].last < step) end(ends[ended_++]);
  while (started_ < starts.size() && slots[starts[started_]].first <= step) {
    start(starts[started_++]);
  }
  trace::Sink* sink = trace::sink();
  if (sink == nullptr || regions_.empty() || step == std::ssize(plan_.schedule.steps)) return;
  for (const plan::InstanceId instance : plan_.schedule.steps[step].results) {
    const plan::SlotId slot = plan_.slots.of_instance[instance];
    const plan::ValueId value = plan_.schedule.instances[instance];
    if (regions_[slot] == 0 || first_values_[slot] == value) continue;
    sink->renamed(regions_[slot], prepared_.identity_of(value));
  }
}

void SlotTracker::start(plan::SlotId id) {
  const plan::Slot& slot = plan_.slots.slots[id];
  memory::count_in_arena(slot.bytes);
  trace::Sink* sink = trace::sink();
  if (sink == nullptr) return;
  if (regions_.empty()) {
    regions_.resize(plan_.slots.slots.size());
    first_values_ = plan::values_in_slots(plan_.schedule, plan_.slots, 0);
  }
  trace::Region region{.id = trace::next_id(), .bytes = slot.bytes, .arena_offset = slot.offset};
  if (first_values_[id] == kNone) {
    region.identity =
        prepared_.scratch_identity(plan_.program.ops[plan_.schedule.steps[slot.first].op]);
    region.shape = {slot.bytes};
  } else {
    const Layout& layout = *plan_.program.values[first_values_[id]].layout;
    region.identity = prepared_.identity_of(first_values_[id]);
    region.shape = layout.shape;
    region.dtype = layout.dtype;
  }
  regions_[id] = region.id;
  sink->allocated(region);
}

void SlotTracker::end(plan::SlotId id) {
  memory::count_in_arena(-plan_.slots.slots[id].bytes);
  trace::Sink* sink = trace::sink();
  if (sink != nullptr && !regions_.empty() && regions_[id] != 0) sink->freed(regions_[id]);
}

}  // namespace wherry::runtime
