#include "plan/schedule/schedule.h"

#include "plan/ir/cost.h"
#include "plan/schedule/eviction.h"
#include "plan/schedule/reuse.h"

namespace wherry::plan {
namespace {

// Past this much repeated work, for each unit of the program's own, a limit counts as too tight.
constexpr double kMostRepeatedSeconds = 3;
constexpr size_t kMostStepsPerOp = 12;

class Walk {
 public:
  Walk(const Program& program, const Flow& flow, const Limits& limits)
      : program_(program),
        flow_(flow),
        limits_(limits),
        pending_(program, flow),
        arena_(program, flow, limits, pending_),
        seen_(program.ops.size(), kNone) {
    for (const Op& op : program.ops) spare_seconds_ += kMostRepeatedSeconds * op.seconds;
  }

  std::optional<Schedule> run() {
    for (OpId now = 0; now < std::ssize(program_.ops); ++now) {
      arena_.set_time(now);
      const std::vector<OpId> batch = with_missing_ancestors(now);
      for (const OpId op : batch) {
        for (const ValueId value : program_.ops[op].reads) arena_.want(value, 1);
      }
      for (const OpId op : batch) {
        if (!run(op, op != now)) return std::nullopt;
      }
      for (const ValueId value : program_.ops[now].reads) arena_.evict_if_nearly_free(value);
      for (const Result& result : program_.ops[now].results) {
        arena_.evict_if_nearly_free(result.value);
      }
      const bool is_too_long =
          spare_seconds_ < 0 || schedule_.steps.size() > kMostStepsPerOp * (seen_.size() + 100);
      if (limits_.arena_bytes && is_too_long) return std::nullopt;
    }
    add_writes();
    return std::move(schedule_);
  }

 private:
  std::vector<OpId> with_missing_ancestors(OpId now) {
    std::vector<OpId> batch{now};
    for (size_t i = 0; i < batch.size(); ++i) {
      for (const ValueId value : program_.ops[batch[i]].reads) {
        if (!pending_.is_missing(value)) continue;
        const OpId producer = flow_.producer[value];
        if (std::exchange(seen_[producer], now) != now) batch.push_back(producer);
      }
    }
    std::ranges::sort(batch);
    return batch;
  }

  InstanceId new_instance(ValueId value) {
    schedule_.instances.push_back(value);
    return pending_[value].instance = static_cast<InstanceId>(schedule_.instances.size() - 1);
  }

  bool fits(int64_t bytes) const {
    return !limits_.arena_bytes || arena_.bytes() + bytes <= *limits_.arena_bytes;
  }

  bool fetch_inputs(const Op& op, Step& step) {
    for (const ValueId value : op.reads) arena_.pin(value, true);
    for (const ValueId value : op.reads) {
      if (!pending_[value].resident() && program_.in_arena(value)) {
        while (!fits(program_.arena_bytes(value))) {
          if (!arena_.evict_cheapest()) return false;
        }
        Step& read = schedule_.steps.emplace_back();
        read.kind = StepKind::Read;
        read.results = {new_instance(value)};
        arena_.enter(value);
      }
      step.reads.push_back(pending_[value].resident() ? pending_[value].instance
                                                      : new_instance(value));
    }
    return true;
  }

  // Makes room for the results and the scratch. As a last resort an input that is needed later is
  // evicted by this very use, so that a result can take its place.
  bool free_memory_for(const Op& op) {
    int64_t fresh = program_.aligned(op.scratch);
    for (const Result& result : op.results) fresh += program_.arena_bytes(result.value);
    const auto evicted = [&](size_t read) { return !pending_[op.reads[read]].resident(); };
    while (!fits(fresh)) {
      const std::vector<int32_t> hosts = pick_overlays(program_, op, limits_.reuse, [&](size_t i) {
        return evicted(i) || !pending_.is_needed(op.reads[i]);
      });
      int64_t needed = fresh;
      for (size_t read = 0; read < op.reads.size(); ++read) {
        const int64_t bytes = program_.arena_bytes(op.reads[read]);
        if (bytes > 0 && evicted(read)) needed += bytes;
        if (std::ranges::count(hosts, static_cast<int32_t>(read)) > 0) needed -= bytes;
      }
      if (fits(needed)) return true;
      if (arena_.evict_cheapest()) continue;
      const bool sacrificed = std::ranges::any_of(op.overlays, [&](const Overlay& overlay) {
        const ValueId host = op.reads[overlay.read];
        return hosts[overlay.result] == kNone && (overlay.is_prior || limits_.reuse) &&
               pending_.is_needed(host) && arena_.evict(host);
      });
      if (!sacrificed) return false;
    }
    return true;
  }

  bool run(OpId id, bool again) {
    const Op& op = program_.ops[id];
    Step step;
    step.op = id;
    step.again = again;
    step.forced = again && arena_.was_forced(id);
    if (!fetch_inputs(op, step)) return false;
    if (again) {
      pending_.settle(id);
      spare_seconds_ -= op.seconds;
    }
    for (const ValueId value : op.reads) {
      arena_.want(value, -1);
      if (!again) ++pending_[value].next_reader;
    }
    // The results count as present from here on, so that nothing makes this op pending once more.
    for (const Result& result : op.results) {
      if (pending_[result.value].resident()) arena_.leave(result.value);
      step.results.push_back(new_instance(result.value));
      arena_.pin(result.value, true);
    }
    if (!free_memory_for(op)) return false;
    schedule_.steps.push_back(std::move(step));

    for (const ValueId value : op.reads) release(value);
    for (const Result& result : op.results) {
      if (!program_.in_arena(result.value)) continue;
      arena_.enter(result.value);
      if (program_.values[result.value].written_back) {
        pending_[result.value].stored = true;
        written_back_.push_back(pending_[result.value].instance);
      }
      release(result.value);
    }
    return true;
  }

  void release(ValueId value) {
    arena_.pin(value, false);
    if (!program_.in_arena(value) || !pending_[value].resident()) return;
    if (pending_.is_needed(value)) {
      arena_.touch(value);
    } else {
      arena_.leave(value);
    }
  }

  // A value is written as soon as it is made, however late it was chosen.
  void add_writes() {
    if (written_back_.empty() && arena_.spilled().empty()) return;
    std::vector<bool> written(schedule_.instances.size());
    for (const InstanceId instance : written_back_) written[instance] = true;
    for (const InstanceId instance : arena_.spilled()) written[instance] = true;
    std::vector<Step> steps;
    for (const Step& step : schedule_.steps) {
      steps.push_back(step);
      for (const InstanceId instance : step.results) {
        if (!written[instance]) continue;
        Step& write = steps.emplace_back();
        write.kind = StepKind::Write;
        write.reads = {instance};
      }
    }
    schedule_.steps = std::move(steps);
  }

  const Program& program_;
  const Flow& flow_;
  const Limits& limits_;
  PendingRecomputes pending_;
  Occupancy arena_;
  Schedule schedule_;
  std::vector<OpId> seen_;
  std::vector<InstanceId> written_back_;
  double spare_seconds_ = 0;
};

}  // namespace

std::optional<Schedule> make_schedule(const Program& program, const Flow& flow,
                                      const Limits& limits) {
  return Walk(program, flow, limits).run();
}

double seconds_of(const Program& program, const Schedule& schedule, const Step& step) {
  if (step.kind == StepKind::Run) return program.ops[step.op].seconds;
  const int64_t bytes = program.values[schedule.instances[step.transferred()]].bytes;
  return step.kind == StepKind::Read ? read_seconds(bytes) : write_seconds(bytes);
}

}  // namespace wherry::plan
