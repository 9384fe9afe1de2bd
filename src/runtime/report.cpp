#include "runtime/report.h"

#include <map>

#include "core/system/process.h"

namespace wherry::runtime {
namespace {

using plan::kNone;

std::vector<bool> kept_in_memory(const Prepared& prepared) {
  std::vector<bool> kept;
  for (const graph::Buffer& buffer : prepared.buffers) {
    kept.push_back(buffer.kind != graph::BufferKind::Internal && !buffer.on_disk);
  }
  for (const graph::BufferId id : prepared.plan().sent_to_disk) kept[id] = false;
  return kept;
}

// What is none of the call's buffers, or has yet to go to disk, or was taken for planning.
int64_t already_resident(const Prepared& prepared) {
  return prepared.peak_bytes - prepared.plan().memory_bytes() - prepared.allowance;
}

std::string breakdown(const Prepared& prepared) {
  std::map<Role, int64_t> roles;
  const std::vector<bool> kept = kept_in_memory(prepared);
  for (size_t id = 0; id < kept.size(); ++id) {
    const graph::Buffer& buffer = prepared.buffers[id];
    const bool is_input =
        buffer.identity.role == Role::Saved && buffer.kind == graph::BufferKind::External;
    if (kept[id] && !is_input) roles[buffer.identity.role] += buffer.bytes;
  }
  std::string text;
  int64_t rest = prepared.plan().backing_bytes;
  for (const auto& [role, name] :
       {std::pair(Role::Parameter, "parameters"),
        std::pair(Role::OptimizerState, "optimizer state"), std::pair(Role::Gradient, "gradients"),
        std::pair(Role::Saved, "saved for backward")}) {
    if (roles[role] > 0) text += fmt::format("{} {}, ", name, format_size(roles[role]));
    rest -= roles[role];
  }
  if (rest > 0) text += fmt::format("inputs and results {}, ", format_size(rest));
  return text + fmt::format("activations {}, already resident {}, allowance {}",
                            format_size(prepared.plan().arena_bytes),
                            format_size(already_resident(prepared)),
                            format_size(prepared.allowance));
}

}  // namespace

std::vector<PeakRow> peak_rows(const Prepared& prepared) {
  const plan::Plan& plan = prepared.plan();
  const plan::Program& program = plan.program;
  std::vector<PeakRow> rows;
  const auto add = [&](int64_t bytes, const Identity& identity, const Layout* layout) {
    if (bytes > 0) rows.push_back({bytes, to_string(identity.role), identity, layout});
  };
  std::vector<const Layout*> layouts(prepared.buffers.size());
  for (const plan::Value& value : program.values) {
    if (value.backing == kNone) continue;
    const Layout*& layout = layouts[program.backings[value.backing].buffer];
    if (layout == nullptr) layout = value.layout;
  }
  const std::vector<bool> kept = kept_in_memory(prepared);
  for (size_t id = 0; id < kept.size(); ++id) {
    if (kept[id]) add(prepared.buffers[id].bytes, prepared.buffers[id].identity, layouts[id]);
  }

  const std::vector<int64_t> live = plan::live_profile(plan.slots);
  const auto step = static_cast<plan::StepId>(std::ranges::max_element(live) - live.begin());
  const std::vector<plan::ValueId> values = plan::values_in_slots(plan.schedule, plan.slots, step);
  for (const plan::SlotId id : plan.arena_slots.starts) {
    const plan::Slot& slot = plan.slots.slots[id];
    if (step < slot.first || slot.last < step) continue;
    if (values[id] == kNone) {
      add(slot.bytes, prepared.scratch_identity(program.ops[plan.schedule.steps[step].op]),
          nullptr);
    } else {
      add(slot.bytes, prepared.identity_of(values[id]), program.values[values[id]].layout);
    }
  }
  if (plan.arena_bytes > plan.live_bytes) {
    rows.push_back({plan.arena_bytes - plan.live_bytes, "arena gaps"});
  }
  rows.push_back({already_resident(prepared), "not tensors", {.op = intern("already resident")}});
  rows.push_back({prepared.allowance, "not tensors", {.op = intern("allowance")}});
  return rows;
}

Floor floor_of(const Prepared& prepared) {
  const plan::Program& program = prepared.plan().program;
  plan::ValueId largest = kNone;
  const plan::Op* maker = nullptr;
  // Of equals, one with a cause to name.
  const auto rank = [&](plan::ValueId id) {
    return std::pair(program.values[id].bytes, program.obstacles.contains(id));
  };
  for (const plan::Op& op : program.ops) {
    for (const auto& [id, prior] : op.results) {
      const plan::BackingId backing = program.values[id].backing;
      if (backing != kNone && program.backings[backing].external && !program.in_arena(id)) continue;
      if (largest == kNone || rank(id) > rank(largest))
        std::tie(largest, maker) = std::pair(id, &op);
    }
  }
  if (maker == nullptr) return {};
  const auto line = [&](int32_t node) {
    const Name source = prepared.origins[node].source;
    return source ? fmt::format(" at {}", to_string(source)) : "";
  };
  const plan::Value& value = program.values[largest];
  std::string why;
  if (const auto found = program.obstacles.find(largest); found != program.obstacles.end()) {
    for (const plan::Note& note : found->second) {
      why += fmt::format("{}{}{}", why.empty() ? "" : "; ", note.text, line(note.node));
    }
  } else if (!program.in_arena(largest)) {
    const graph::Buffer& buffer = prepared.buffers[program.backings[value.backing].buffer];
    why = fmt::format("it outlives the call: {}", to_string(buffer.holder));
  } else if (!prepared.options.is_on("tile")) {
    why = "the pass is off";
  } else {
    why = maker->iteration != 0
              ? "it is one tile, and smaller ones would be too many, or not needed"
              : "it is small beside the rest of the step, or the budget holds it";
  }
  return {value.bytes,
          fmt::format("The largest tensor is {} ({}), from {}{}. It is not cut, since {}.",
                      *value.layout, format_size(value.bytes), maker->schema->name,
                      line(maker->node), why)};
}

std::string summary(const Prepared& prepared) {
  const plan::Plan& plan = prepared.plan();
  const plan::Totals& totals = plan.totals;
  std::string text = fmt::format("peak      {}", format_size(prepared.peak_bytes));
  if (prepared.options.budget > 0) {
    text += fmt::format(", of a budget of {}", format_size(prepared.options.budget));
  }
  text += fmt::format("\n          {}\narena     {}, with at most {} live", breakdown(prepared),
                      format_size(plan.arena_bytes), format_size(plan.live_bytes));
  const auto repeats = std::ranges::count_if(plan.schedule.steps, [&](const plan::Step& step) {
    return step.again || (step.op != kNone && plan.program.ops[step.op].replayed);
  });
  const auto ops = std::ssize(plan.schedule.steps) - std::ssize(plan.transfers.starts);
  text +=
      fmt::format("\nwork      {} ops, {:.4g} GFLOP", ops, static_cast<double>(totals.flops) / 1e9);
  if (repeats > 0) {
    const auto own =
        static_cast<double>(std::max<int64_t>(totals.flops - totals.repeated_flops, 1));
    text += fmt::format("; {} of them are recomputed, for {:.1f}% more arithmetic", repeats,
                        100 * static_cast<double>(totals.repeated_flops) / own);
  }
  if (prepared.disk_bytes > 0) {
    text += fmt::format("\ndisk      {} of space; {} read and {} written a step",
                        format_size(prepared.disk_bytes), format_size(totals.read_bytes),
                        format_size(totals.written_bytes));
  }
  for (const Name line : prepared.early_reads) {
    text += fmt::format("\nmid-step  {} reads a value, so all that it depends on is computed twice",
                        to_string(line));
  }
  return text;
}

std::string refusal(const Prepared& prepared, int64_t minimum_bytes) {
  const plan::Plan& plan = prepared.plan();
  std::string advice = "Raise memory=, or use a smaller batch.";
  if (prepared.options.offload.empty()) {
    advice = "Raise memory=, or pass offload=\"some/folder\" to keep parameters and state on disk.";
  } else if (!plan.sent_to_disk.empty() && already_resident(prepared) > prepared.other_bytes) {
    advice =
        "Raise memory=, or make the model inside `with wherry.disk(folder):`, so that its "
        "parameters are never all in memory.";
  }
  constexpr int64_t kNotableBytes = 4 * plan::kMiB;
  if (const Floor floor = floor_of(prepared); floor.bytes > kNotableBytes) {
    advice = fmt::format("{}\n  {}", floor.text, advice);
  }
  return fmt::format("this step needs at least {}, and the budget is {}.\n  {}\n  {}",
                     format_size_up(minimum_bytes), format_size(prepared.options.budget),
                     breakdown(prepared), advice);
}

}  // namespace wherry::runtime
