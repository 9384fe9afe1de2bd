// When each disk transfer starts, and when it is waited for. The slots have their offsets by now,
// and a transfer overlaps with computing only in memory that they leave free, so it adds no gaps.
#include <ranges>

#include "plan/schedule/reuse.h"

namespace wherry::plan {
namespace {

// Transfers get this many times their modelled time, for slow drives.
constexpr double kReadSlack = 6;
constexpr double kWriteSlack = 3;

// The first step in [low, high) for which `holds` is false, or `high`.
template <class Holds>
StepId first_without(StepId low, StepId high, Holds holds) {
  const auto steps = std::views::iota(low, std::max(low, high));
  return low + static_cast<StepId>(std::ranges::partition_point(steps, holds) - steps.begin());
}

// Which bytes of the arena the slots take, and when.
class Floorplan {
 public:
  Floorplan(std::vector<Slot>& slots, StepId steps, int64_t capacity)
      : slots_(slots), capacity_(capacity), by_period_(steps / kPeriod + 1), seen_(slots.size()) {
    for (SlotId id = 0; id < std::ssize(slots); ++id) {
      if (slots[id].bytes > 0) enter(id, slots[id].first / kPeriod, slots[id].last / kPeriod);
    }
  }

  // Lengthens a slot's life towards a step before or after it, as far as any place is free.
  void stretch(SlotId id, StepId goal) {
    Slot& slot = slots_[id];
    if (slot.first <= goal && goal <= slot.last) return;
    StepId reach = goal < slot.first ? slot.first - goal : goal - slot.last;
    std::vector<ByteRange> places{{0, capacity_}};
    for (const auto& [distance, other] : neighbours(id, goal)) {
      if (take_away(places, slots_[other], slot.bytes)) continue;
      reach = distance - 1;
      break;
    }
    if (reach <= 0) return;
    const auto holds_it = [&](ByteRange place) {
      return place.begin <= slot.offset && slot.offset + slot.bytes <= place.end;
    };
    if (std::ranges::none_of(places, holds_it)) {
      slot.offset = std::ranges::min(places, {}, &ByteRange::size).begin;
    }
    if (goal < slot.first) {
      enter(id, (slot.first - reach) / kPeriod, slot.first / kPeriod - 1);
      slot.first -= reach;
    } else {
      enter(id, slot.last / kPeriod + 1, (slot.last + reach) / kPeriod);
      slot.last += reach;
    }
  }

 private:
  static constexpr StepId kPeriod = 64;

  void enter(SlotId id, StepId first_period, StepId last_period) {
    for (StepId period = first_period; period <= last_period; ++period) {
      by_period_[period].push_back(id);
    }
  }

  // The slots that it would meet, by the steps that it can grow before it does.
  std::vector<std::pair<StepId, SlotId>> neighbours(SlotId id, StepId goal) {
    const Slot& slot = slots_[id];
    const StepId first = std::min(goal, slot.first);
    const StepId last = std::max(goal, slot.last);
    std::vector<std::pair<StepId, SlotId>> found;
    seen_[id] = ++search_;
    for (StepId period = first / kPeriod; period <= last / kPeriod; ++period) {
      for (const SlotId other : by_period_[period]) {
        const Slot& near = slots_[other];
        if (near.last < first || last < near.first || seen_[other] == search_) continue;
        seen_[other] = search_;
        found.emplace_back(std::max({slot.first - near.last, near.first - slot.last, 0}), other);
      }
    }
    const auto apart = std::ranges::partition(found, [](auto& near) { return near.first == 0; });
    std::ranges::sort(apart);
    return found;
  }

  // Keeps the parts of the places that are clear of `taken` and have `bytes`. False, with nothing
  // changed, if there are none.
  bool take_away(std::vector<ByteRange>& places, const Slot& taken, int64_t bytes) {
    const int64_t end = taken.offset + taken.bytes;
    left_.clear();
    for (const ByteRange place : places) {
      for (const ByteRange part : {ByteRange{place.begin, std::min(place.end, taken.offset)},
                                   ByteRange{std::max(place.begin, end), place.end}}) {
        if (part.end - part.begin >= bytes) left_.push_back(part);
      }
    }
    if (left_.empty()) return false;
    places.swap(left_);
    return true;
  }

  std::vector<Slot>& slots_;
  int64_t capacity_;
  std::vector<std::vector<SlotId>> by_period_;  // Those that are live at some step of it.
  std::vector<int32_t> seen_;                   // The last search that met each slot.
  int32_t search_ = 0;
  std::vector<ByteRange> left_;
};

class Overlap {
 public:
  Overlap(const Program& program, Schedule& schedule, Slots& slots, int64_t capacity)
      : program_(program),
        schedule_(schedule),
        slots_(slots),
        floorplan_(slots.slots, count(), capacity),
        elapsed_{0},
        written_(program.values.size(), 0) {
    for (const Step& step : schedule.steps) {
      elapsed_.push_back(elapsed_.back() + (step.kind == StepKind::Run ? seconds(step) : 0));
    }
  }

  void lengthen_writes() {
    std::vector<StepId> first_read(program_.values.size(), count());
    for (StepId id = count(); id-- > 0;) {
      const Step& step = schedule_.steps[id];
      if (step.kind == StepKind::Read) first_read[value_of(step)] = id;
    }
    double writer_free = 0;
    for (StepId id = 0; id < count(); ++id) {
      Step& step = schedule_.steps[id];
      if (step.kind != StepKind::Write) continue;
      writer_free = std::max(writer_free, elapsed_[id]) + kWriteSlack * seconds(step);
      const SlotId slot = slots_.of_instance[step.transferred()];
      const StepId latest = std::min(first_read[value_of(step)], overwritten_at(step));
      const StepId done =
          first_without(id + 1, latest, [&](StepId at) { return elapsed_[at] < writer_free; });
      floorplan_.stretch(slot, done - 1);
      step.begin = id;
      step.end = std::max(id + 1, std::min(latest, slots_.slots[slot].last + 1));
      writer_free = std::min(writer_free, elapsed_[step.end]);
      written_[value_of(step)] = step.end;
    }
  }

  void advance_reads() {
    std::vector<double> start(schedule_.steps.size());
    double next_start = elapsed_.back();
    for (StepId id = count(); id-- > 0;) {
      const Step& step = schedule_.steps[id];
      if (step.kind != StepKind::Read) continue;
      start[id] = next_start = std::min(next_start, elapsed_[id]) - kReadSlack * seconds(step);
    }
    // Reads are served in the order that they start, so none overtakes one that is needed sooner.
    StepId previous = 0;
    for (StepId id = 0; id < count(); ++id) {
      Step& step = schedule_.steps[id];
      if (step.kind != StepKind::Read) continue;
      const SlotId slot = slots_.of_instance[step.transferred()];
      const StepId earliest = std::max(previous, written_[value_of(step)]);
      floorplan_.stretch(slot, first_without(std::min(earliest, id), id, [&](StepId from) {
                           return elapsed_[from + 1] <= start[id];
                         }));
      previous = step.begin = slots_.slots[slot].first;
      step.end = id + 1;
    }
  }

 private:
  StepId count() const { return static_cast<StepId>(schedule_.steps.size()); }
  double seconds(const Step& step) const { return seconds_of(program_, schedule_, step); }
  ValueId value_of(const Step& step) const { return schedule_.instances[step.transferred()]; }

  // The step that makes another value on top of the one being written.
  StepId overwritten_at(const Step& write) const {
    const InstanceId instance = write.transferred();
    const StepId last = slots_.last_use[instance];
    const bool overlaid =
        std::ranges::any_of(schedule_.steps[last].results, [&](InstanceId result) {
          return slots_.of_instance[result] == slots_.of_instance[instance];
        });
    return overlaid ? last : count();
  }

  const Program& program_;
  Schedule& schedule_;
  Slots& slots_;
  Floorplan floorplan_;
  std::vector<double> elapsed_;  // The computing done before each step.
  std::vector<StepId> written_;  // For each value, the step before which it is on disk.
};

}  // namespace

void overlap_transfers(const Program& program, Schedule& schedule, Slots& slots,
                       int64_t arena_bytes) {
  const auto runs = [](const Step& step) { return step.kind == StepKind::Run; };
  if (std::ranges::all_of(schedule.steps, runs)) return;
  Overlap overlap(program, schedule, slots, arena_bytes);
  overlap.lengthen_writes();
  overlap.advance_reads();
}

}  // namespace wherry::plan
