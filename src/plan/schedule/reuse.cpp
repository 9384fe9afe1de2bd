#include "plan/schedule/reuse.h"

#include <numeric>

#include "plan/ir/overlays.h"

namespace wherry::plan {
namespace {

class Assignment {
 public:
  Assignment(const Program& program, const Schedule& schedule, bool reuse)
      : program_(program), schedule_(schedule), reuse_(reuse), written_(program.backings.size()) {
    slots_.of_instance.assign(schedule.instances.size(), kNone);
    slots_.of_scratch.assign(schedule.steps.size(), kNone);
    slots_.last_use.assign(schedule.instances.size(), kNone);
  }

  Slots run() {
    for (StepId id = 0; id < std::ssize(schedule_.steps); ++id) {
      const Step& step = schedule_.steps[id];
      for (const InstanceId instance : step.reads) slots_.last_use[instance] = id;
      for (const InstanceId instance : step.results) slots_.last_use[instance] = id;
    }
    for (StepId id = 0; id < std::ssize(schedule_.steps); ++id) {
      const Step& step = schedule_.steps[id];
      for (const InstanceId instance : step.reads) assign(instance, id);
      if (step.kind == StepKind::Run) overlay(step, id);
      for (const InstanceId instance : step.results) assign(instance, id);
    }
    return std::move(slots_);
  }

 private:
  SlotId add(int64_t bytes, BackingId backing, StepId step) {
    slots_.slots.push_back({bytes, backing, step, step});
    return static_cast<SlotId>(slots_.slots.size() - 1);
  }

  void assign(InstanceId instance, StepId step) {
    const ValueId value = schedule_.instances[instance];
    SlotId& slot = slots_.of_instance[instance];
    if (slot == kNone) {
      const BackingId backing = program_.in_arena(value) ? kNone : program_.values[value].backing;
      slot = add(program_.arena_bytes(value), backing, step);
      if (backing != kNone) written_[backing] = true;
    }
    slots_.slots[slot].last = step;
  }

  void overlay(const Step& step, StepId id) {
    const Op& op = program_.ops[step.op];
    if (op.scratch > 0) slots_.of_scratch[id] = add(program_.aligned(op.scratch), kNone, id);
    if (op.overlays.empty()) return;
    const auto dies = [&](size_t read) { return slots_.last_use[step.reads[read]] == id; };
    const std::vector<int32_t> hosts = pick_overlays(program_, op, reuse_, dies);
    for (size_t k = 0; k < hosts.size(); ++k) {
      if (hosts[k] == kNone) continue;
      slots_.of_instance[step.results[k]] = slots_.of_instance[step.reads[hosts[k]]];
    }
    // What an escaping result lies on is made in that result's own memory from the start.
    for (const Overlay& overlay : op.overlays) {
      const ValueId result = op.results[overlay.result].value;
      if (!reuse_ || program_.in_arena(result)) continue;
      const BackingId backing = program_.values[result].backing;
      const SlotId host = slots_.of_instance[step.reads[overlay.read]];
      Slot& slot = slots_.slots[host];
      if (program_.backings[backing].external || written_[backing] || slot.backing != kNone ||
          !dies(overlay.read) ||
          std::ranges::count(hosts, static_cast<int32_t>(overlay.read)) > 0) {
        continue;
      }
      slot.backing = backing;
      slot.bytes = 0;
      written_[backing] = true;
      slots_.of_instance[step.results[overlay.result]] = host;
    }
  }

  const Program& program_;
  const Schedule& schedule_;
  bool reuse_;
  std::vector<bool> written_;  // For each backing.
  Slots slots_;
};

bool same_memory(const Slots& slots, InstanceId a, InstanceId b) {
  const BackingId backing = slots.holding(a).backing;
  return slots.of_instance[a] == slots.of_instance[b] ||
         (backing != kNone && backing == slots.holding(b).backing);
}

std::string verdict(const Program& program, const Schedule& schedule, const Slots& slots, StepId id,
                    size_t output, size_t input, bool reuse) {
  const Step& step = schedule.steps[id];
  const Op& op = program.ops[step.op];
  const ValueId in = op.inputs[input].value;
  const ValueId out = op.outputs[output].value;
  const InstanceId host = step.reads[op.read_position(in)];
  const InstanceId guest = step.results[op.result_position(out)];
  const auto refused = [](std::string_view why) { return fmt::format("not taken: {}", why); };
  if (same_memory(slots, host, guest) &&
      same_elements(*op.inputs[input].layout, *op.outputs[output].layout)) {
    return "taken";
  }
  if (!reuse) return refused("the pass is off");
  if (!program.in_arena(in)) {
    const bool external = program.backings[program.values[in].backing].external;
    return refused(external ? "the input belongs to the caller" : "the input escapes");
  }
  if (const char* why = layout_objection(program, op, output, input)) return refused(why);
  if (slots.last_use[host] != id) {
    const Op& reader = program.ops[schedule.steps[slots.last_use[host]].op];
    return refused(fmt::format("the input is read later, by {} at {}", reader.schema->name,
                               to_string(reader.origin.source)));
  }
  if (std::ranges::any_of(step.reads, [&](auto read) { return same_memory(slots, read, guest); })) {
    return refused("the output lies on another input");
  }
  return refused(program.in_arena(out) ? "another output lies on the input"
                                       : "the output has memory of its own");
}

}  // namespace

Slots decide_reuse(const Program& program, const Schedule& schedule, bool reuse) {
  return Assignment(program, schedule, reuse).run();
}

std::vector<int64_t> live_profile(const Slots& slots) {
  std::vector<int64_t> live(slots.of_scratch.size() + 1);
  for (const Slot& slot : slots.slots) {
    live[slot.first] += slot.bytes;
    live[slot.last + 1] -= slot.bytes;
  }
  std::partial_sum(live.begin(), live.end(), live.begin());
  return live;
}

std::vector<ValueId> values_in_slots(const Schedule& schedule, const Slots& slots, StepId step) {
  std::vector<ValueId> values(slots.slots.size(), kNone);
  for (StepId id = 0; id < std::ssize(schedule.steps); ++id) {
    for (const InstanceId instance : schedule.steps[id].results) {
      ValueId& held = values[slots.of_instance[instance]];
      if (id <= step || held == kNone) held = schedule.instances[instance];
    }
  }
  return values;
}

std::vector<std::string> explain_reuse(const Program& program, const Schedule& schedule,
                                       const Slots& slots, StepId step, bool reuse) {
  const Op& op = program.ops[schedule.steps[step].op];
  const Schema& schema = *op.schema;
  std::vector<std::string> lines;
  for (size_t output = 0; output < op.outputs.size(); ++output) {
    for (size_t input = 0; input < op.inputs.size(); ++input) {
      if (!is_permitted(op, output, input)) continue;
      const int argument = schema.argument_at(input, op.inputs.size());
      std::string name(schema.tensors[argument]);
      if (argument == schema.list) name += fmt::format("[{}]", input - argument);
      lines.push_back(fmt::format("{} on {}: {}", schema.outputs[output], name,
                                  verdict(program, schedule, slots, step, output, input, reuse)));
    }
  }
  return lines;
}

}  // namespace wherry::plan
