#include "plan/arrange.h"

#include <array>
#include <ranges>

#include "core/system/disk.h"
#include "plan/pack/pack.h"

namespace wherry::plan {
namespace {

constexpr std::array kLookaheads{0.5, 1.0, 0.0};
constexpr size_t kMostOpsForChoice = 6000;  // A longer program gets only the first lookahead.
constexpr int kMostTries = 8;
constexpr size_t kDraftsPacked = 3;
constexpr int64_t kLeastWork = 50'000;  // Of the packer.
constexpr int64_t kMostWork = 10'000'000;
constexpr int64_t kMostPrefetchBytes = 96 * kMiB;

Totals totals_of(const Program& program, const Schedule& schedule) {
  Totals totals;
  for (const Step& step : schedule.steps) {
    double seconds = seconds_of(program, schedule, step);
    bool extra = true;
    if (step.kind == StepKind::Run) {
      const Op& op = program.ops[step.op];
      extra = step.again || op.replayed;
      totals.flops += op.flops;
      totals.repeated_flops += extra ? op.flops : 0;
      totals.bytes_moved += op.bytes_moved;
    } else {
      const int64_t bytes = program.values[schedule.instances[step.transferred()]].bytes;
      (step.kind == StepKind::Read ? totals.read_bytes : totals.written_bytes) += bytes;
      seconds /= 2;  // The other half is expected to hide behind computing.
    }
    totals.seconds += seconds;
    totals.extra_seconds += extra ? seconds : 0;
  }
  return totals;
}

template <class First, class Last>
Timeline timeline_of(std::vector<int32_t> ids, First first, Last last) {
  Timeline timeline{ids, std::move(ids)};
  std::ranges::stable_sort(timeline.starts, {}, first);
  std::ranges::stable_sort(timeline.ends, {}, last);
  return timeline;
}

// Says of each value what made it, and whether it is kept for backward.
void label_values(Program& program) {
  std::vector<bool> from_forward(program.values.size());
  for (const Op& op : program.ops) {
    for (const ValueId value : op.reads) {
      Identity& identity = program.values[value].identity;
      if (!from_forward[value] || op.origin.phase != Phase::Backward) continue;
      identity.role = Role::Saved;
      if (!identity.saved_for) identity.saved_for = op.schema->interned;
    }
    for (const Result& result : op.results) {
      Value& value = program.values[result.value];
      if (value.backing != kNone && program.backings[value.backing].external) continue;
      value.node = op.node;
      value.identity.op = op.schema->interned;
      from_forward[result.value] = op.origin.phase == Phase::Forward && !op.in_loss;
    }
  }
}

// Gives spilled values their places in the scratch file, and returns its size.
int64_t place_on_disk(const Program& program, Schedule& schedule) {
  std::vector<PackItem> items;
  std::vector<int32_t> item_of(program.values.size(), kNone);
  std::vector<std::pair<Step*, int32_t>> users;
  for (Step& step : schedule.steps) {
    if (step.kind == StepKind::Run) continue;
    const ValueId value = schedule.instances[step.transferred()];
    if (is_stored_in_backing(program.values[value])) continue;
    if (step.kind == StepKind::Write) {
      item_of[value] = static_cast<int32_t>(items.size());
      items.push_back({step.begin, step.end, program.values[value].bytes});
    }
    items[item_of[value]].end = step.end;
    users.emplace_back(&step, item_of[value]);
  }
  const Packing packing = pack(items, {.alignment = kDiskAlignment, .work = 0});
  for (const auto& [step, item] : users) step->disk_offset = packing.offsets[item];
  return packing.arena_bytes;
}

class Arranger {
 public:
  Arranger(Program program, const Options& options)
      : program_(std::move(program)),
        flow_(program_),
        options_(options),
        limits_{.recompute = options.is_on("recompute"),
                .spill = options.is_on("spill") && !options.offload.empty(),
                .reuse = options.is_on("reuse"),
                .redo_bytes = options.thresholds.redo_bytes} {}

  std::optional<Plan> within(std::optional<int64_t> available_bytes) {
    if (!available_bytes) {
      Plan plan = packed(drafted(*schedule(std::nullopt)));
      const int64_t ample = plan.live_bytes + plan.live_bytes / 4;
      return finished(std::move(plan), ample);
    }
    const int64_t available = *available_bytes;
    if (available < largest_op()) return std::nullopt;
    const bool streams = std::ranges::any_of(program_.backings, &Backing::on_disk);
    if (!streams) {
      Plan plan = drafted(*schedule(std::nullopt));
      if (plan.live_bytes <= available) {
        plan = packed(std::move(plan), available);
        if (plan.arena_bytes <= available) return finished(std::move(plan), available);
      }
    }
    // Transfers need memory of their own to overlap with computing.
    const bool uses_disk = streams || limits_.spill;
    int64_t target = available - available / 128;
    int64_t reserve = uses_disk ? std::min(available / 8, kMostPrefetchBytes) : 0;
    for (int tries = 0; tries < kMostTries; ++tries) {
      std::optional<Schedule> found = schedule(target - reserve);
      if (!found && reserve == 0) break;
      if (!found) {
        reserve = 0;
        continue;
      }
      Plan plan = packed(drafted(std::move(*found)), available);
      if (plan.arena_bytes <= available) return finished(std::move(plan), available);
      target = std::min(target, plan.live_bytes) -
               std::max((plan.arena_bytes - available) / 2, (available / 128) << tries / 2);
      reserve = 0;
    }
    return std::nullopt;
  }

  std::optional<Plan> tightest(int64_t to_beat) {
    if (largest_op() >= to_beat) return std::nullopt;
    // Packing is the dear part, so only the last few schedules get it.
    std::vector<Plan> drafts{drafted(*schedule(std::nullopt))};
    int64_t low = largest_op() - 1;
    for (int64_t high = drafts[0].live_bytes; high - low > std::max<int64_t>(high / 40, 64);) {
      if (low >= to_beat) return std::nullopt;
      // The answer is usually far nearer to the low end.
      const int64_t limit = low + (high - low) / (high > 12 * low ? 12 : high > 3 * low ? 4 : 2);
      std::optional<Schedule> found = schedule(limit, /*any=*/true);
      (found ? high : low) = limit;
      if (!found) continue;
      if (drafts.size() == kDraftsPacked) drafts.erase(drafts.begin());
      drafts.push_back(drafted(std::move(*found)));
    }
    std::optional<Plan> best;
    for (Plan& draft : std::views::reverse(drafts)) {
      if (best && best->arena_bytes <= draft.live_bytes) continue;
      Plan plan = packed(std::move(draft));
      if (!best || plan.arena_bytes < best->arena_bytes) best = std::move(plan);
    }
    return finished(std::move(*best), 0);
  }

 private:
  // No arena can be smaller.
  int64_t largest_op() const {
    int64_t most = 0;
    for (const Op& op : program_.ops) {
      int64_t read = 0;
      int64_t made = 0;
      for (const ValueId value : op.reads) read += program_.arena_bytes(value);
      for (const Result& result : op.results) made += program_.arena_bytes(result.value);
      most =
          std::max(most, op.scratch + (op.overlays.empty() ? read + made : std::max(read, made)));
    }
    return most;
  }

  std::optional<Schedule> schedule(std::optional<int64_t> limit, bool any = false) {
    limits_.arena_bytes = limit;
    std::optional<Schedule> best;
    double least = 0;
    for (const double lookahead : kLookaheads) {
      limits_.lookahead = lookahead;
      if (std::optional<Schedule> found = make_schedule(program_, flow_, limits_)) {
        undo_needless_drops(program_, *found, limits_);
        const double seconds = totals_of(program_, *found).seconds;
        if (!best || seconds < least) std::tie(best, least) = std::pair(std::move(found), seconds);
      }
      if (!limit || (best && any) || program_.ops.size() > kMostOpsForChoice) break;
    }
    return best;
  }

  // A plan with no offsets yet, and no program.
  Plan drafted(Schedule schedule) const {
    Plan plan{.schedule = std::move(schedule), .reuses = limits_.reuse};
    plan.slots = decide_reuse(program_, plan.schedule, limits_.reuse);
    plan.live_bytes = std::ranges::max(live_profile(plan.slots));
    return plan;
  }

  Plan packed(Plan&& plan, int64_t available_bytes = INT64_MAX) const {
    const bool packs = options_.is_on("pack");
    std::vector<PackItem> items;
    for (const Slot& slot : plan.slots.slots) {
      // With the pass off, everything counts as live at once.
      items.push_back(packs ? PackItem{slot.first, slot.last + 1, slot.bytes}
                            : PackItem{0, 1, slot.bytes});
    }
    const int64_t good = plan.live_bytes + plan.live_bytes / 100;
    // A small arena is not worth a long search.
    const Packing packing = pack(items, {.capacity = std::min(good, available_bytes),
                                         .work = std::clamp(good / 16, kLeastWork, kMostWork)});
    for (size_t i = 0; i < items.size(); ++i) plan.slots.slots[i].offset = packing.offsets[i];
    plan.arena_bytes = packing.arena_bytes;
    return std::move(plan);
  }

  // Transfers may grow the arena to `most_bytes`. It gives the program away, so it comes last.
  Plan finished(Plan plan, int64_t most_bytes) {
    overlap_transfers(program_, plan.schedule, plan.slots, std::max(most_bytes, plan.arena_bytes));
    plan.live_bytes = std::ranges::max(live_profile(plan.slots));
    for (const Slot& slot : plan.slots.slots) {
      plan.arena_bytes = std::max(plan.arena_bytes, slot.offset + slot.bytes);
    }
    label_values(program_);
    plan.totals = totals_of(program_, plan.schedule);
    plan.spill_bytes = place_on_disk(program_, plan.schedule);
    plan.program = std::move(program_);
    const std::vector<Step>& steps = plan.schedule.steps;
    const std::vector<Slot>& slots = plan.slots.slots;
    std::vector<int32_t> transfers;
    std::vector<int32_t> in_arena;
    for (int32_t id = 0; id < std::ssize(steps); ++id) {
      if (steps[id].kind != StepKind::Run) transfers.push_back(id);
    }
    for (int32_t id = 0; id < std::ssize(slots); ++id) {
      if (slots[id].bytes > 0) in_arena.push_back(id);
    }
    plan.transfers = timeline_of(
        std::move(transfers), [&](int32_t id) { return steps[id].begin; },
        [&](int32_t id) { return steps[id].end; });
    plan.arena_slots = timeline_of(
        std::move(in_arena), [&](int32_t id) { return slots[id].first; },
        [&](int32_t id) { return slots[id].last; });
    return plan;
  }

  Program program_;
  Flow flow_;
  const Options& options_;
  Limits limits_;
};

}  // namespace

std::optional<Plan> arrange(Program program, const Options& options,
                            std::optional<int64_t> arena_bytes) {
  return Arranger(std::move(program), options).within(arena_bytes);
}

std::optional<Plan> arrange_tightest(Program program, const Options& options, int64_t to_beat) {
  return Arranger(std::move(program), options).tightest(to_beat);
}

}  // namespace wherry::plan
