// Takes back the drops and spills that turned out not to be needed.
#include <numeric>

#include "plan/schedule/profile.h"
#include "plan/schedule/reuse.h"
#include "plan/schedule/schedule.h"

namespace wherry::plan {
namespace {

bool is_optional(const Step& step) { return step.again || step.kind == StepKind::Read; }

void remove_unused_steps(const Program& program, Schedule& schedule) {
  std::vector<bool> used(schedule.instances.size());
  std::vector<bool> read_back(program.values.size());
  std::vector<Step> kept;
  for (size_t id = schedule.steps.size(); id-- > 0;) {
    Step& step = schedule.steps[id];
    if (is_optional(step) && std::ranges::none_of(step.results, [&](auto i) { return used[i]; })) {
      continue;
    }
    if (step.kind != StepKind::Run) {
      const ValueId value = schedule.instances[step.transferred()];
      if (step.kind == StepKind::Read) read_back[value] = true;
      if (!read_back[value] && !program.values[value].written_back) continue;
    }
    for (const InstanceId instance : step.reads) used[instance] = true;
    kept.push_back(std::move(step));
  }
  std::ranges::reverse(kept);
  schedule.steps = std::move(kept);
}

// One sweep over the repeats and reads, the dearest for their bytes first.
class Sweep {
 public:
  Sweep(const Program& program, Schedule& schedule, bool reuse)
      : program_(program),
        schedule_(schedule),
        slots_(decide_reuse(program, schedule, reuse)),
        profile_(live_profile(slots_)),
        earlier_(schedule.instances.size(), kNone),
        stand_in_(schedule.instances.size()) {
    std::iota(stand_in_.begin(), stand_in_.end(), 0);
    std::vector<InstanceId> latest(program.values.size(), kNone);
    for (const Step& step : schedule.steps) {
      for (const InstanceId instance : step.results) {
        earlier_[instance] = std::exchange(latest[schedule.instances[instance]], instance);
      }
    }
  }

  int64_t peak() const { return profile_.most(); }

  bool run(int64_t limit) {
    bool changed = false;
    for (const auto& [worth, step] : candidates()) changed = try_undo(step, limit) || changed;
    if (!changed) return false;
    for (Step& step : schedule_.steps) {
      for (InstanceId& instance : step.reads) instance = resolved(instance);
    }
    remove_unused_steps(program_, schedule_);
    return true;
  }

 private:
  int64_t bytes_of(InstanceId i) const { return program_.arena_bytes(schedule_.instances[i]); }

  std::vector<InstanceId> used_results(StepId step) const {
    std::vector<InstanceId> used = schedule_.steps[step].results;
    std::erase_if(used, [&](InstanceId instance) { return slots_.last_use[instance] == step; });
    return used;
  }

  std::vector<std::pair<double, StepId>> candidates() const {
    std::vector<std::pair<double, StepId>> list;
    for (StepId id = 0; id < std::ssize(schedule_.steps); ++id) {
      if (!is_optional(schedule_.steps[id])) continue;
      int64_t bytes = 1;
      for (const InstanceId instance : used_results(id)) bytes += bytes_of(instance);
      const double seconds = seconds_of(program_, schedule_, schedule_.steps[id]);
      list.emplace_back(seconds / static_cast<double>(bytes), id);
    }
    std::ranges::sort(list, std::greater<>());
    return list;
  }

  InstanceId resolved(InstanceId instance) {
    while (stand_in_[instance] != instance) {
      instance = stand_in_[instance] = stand_in_[stand_in_[instance]];
    }
    return instance;
  }

  // Adds, or takes away, the memory for keeping each instance's forerunner until `step`.
  void bridge(const std::vector<InstanceId>& instances, StepId step, int sign) {
    for (const InstanceId instance : instances) {
      const InstanceId earlier = earlier_[instance];
      const StepId last = slots_.last_use[earlier];
      // If a result was made on top of it, that step now needs memory for both.
      const Step& final_use = schedule_.steps[last];
      const bool overlaid = std::ranges::any_of(final_use.results, [&](InstanceId result) {
        return result != earlier && slots_.of_instance[result] == slots_.of_instance[earlier];
      });
      const bool in_backing = slots_.holding(earlier).backing != kNone;
      const StepId first = in_backing ? slots_.holding(earlier).first : last + (overlaid ? 0 : 1);
      profile_.add(first, step, sign * bytes_of(instance));
    }
  }

  bool try_undo(StepId step, int64_t limit) {
    const std::vector<InstanceId> used = used_results(step);
    if (std::ranges::any_of(used, [&](InstanceId i) { return earlier_[i] == kNone; })) return false;
    bridge(used, step, 1);
    if (profile_.most() > limit) {
      bridge(used, step, -1);
      return false;
    }
    for (const InstanceId instance : used) stand_in_[instance] = earlier_[instance];
    return true;
  }

  const Program& program_;
  Schedule& schedule_;
  Slots slots_;
  Profile profile_;
  std::vector<InstanceId> earlier_;   // The same value's instance before it.
  std::vector<InstanceId> stand_in_;  // Itself, unless it has been undone.
};

}  // namespace

void undo_needless_drops(const Program& program, Schedule& schedule, const Limits& limits) {
  constexpr int kSweeps = 3;
  if (std::ranges::none_of(schedule.steps, is_optional)) return;
  std::optional<int64_t> limit = limits.arena_bytes;
  for (int round = 0; round < kSweeps; ++round) {
    Sweep sweep(program, schedule, limits.reuse);
    limit = std::max(limit.value_or(0), sweep.peak());
    if (!sweep.run(*limit)) return;
  }
}

}  // namespace wherry::plan
