// When each disk transfer starts, and when it is waited for.
#include <ranges>

#include "plan/schedule/profile.h"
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

class Overlap {
 public:
  Overlap(const Program& program, Schedule& schedule, Slots& slots, int64_t limit)
      : program_(program),
        schedule_(schedule),
        slots_(slots),
        profile_(live_profile(slots)),
        limit_(limit),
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
      Slot& slot = slots_.slots[slots_.of_instance[step.transferred()]];
      const StepId latest = std::min(first_read[value_of(step)], overwritten_at(step));
      step.begin = id;
      step.end = first_without(id + 1, latest, [&](StepId during) {
        return during <= slot.last ||
               (elapsed_[during] < writer_free && fits(slot.last + 1, during + 1, slot.bytes));
      });
      writer_free = std::min(writer_free, elapsed_[step.end]);
      profile_.add(slot.last + 1, step.end, slot.bytes);
      slot.last = std::max(slot.last, step.end - 1);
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
      Slot& slot = slots_.slots[slots_.of_instance[step.transferred()]];
      const StepId earliest = std::max(previous, written_[value_of(step)]);
      previous = step.begin = first_without(earliest, id, [&](StepId from) {
        return elapsed_[from + 1] <= start[id] || !fits(from, id, slot.bytes);
      });
      step.end = id + 1;
      profile_.add(step.begin, id, slot.bytes);
      slot.first = step.begin;
    }
  }

 private:
  StepId count() const { return static_cast<StepId>(schedule_.steps.size()); }
  double seconds(const Step& step) const { return seconds_of(program_, schedule_, step); }
  ValueId value_of(const Step& step) const { return schedule_.instances[step.transferred()]; }
  bool fits(StepId first, StepId end, int64_t bytes) const {
    return profile_.most(first, end) + bytes <= limit_;
  }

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
  Profile profile_;
  int64_t limit_;
  std::vector<double> elapsed_;  // The computing done before each step.
  std::vector<StepId> written_;  // For each value, the step before which it is on disk.
};

}  // namespace

void overlap_transfers(const Program& program, Schedule& schedule, Slots& slots,
                       int64_t arena_bytes) {
  Overlap overlap(program, schedule, slots, arena_bytes);
  overlap.lengthen_writes();
  overlap.advance_reads();
}

}  // namespace wherry::plan
