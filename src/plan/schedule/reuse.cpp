#include "plan/schedule/reuse.h"

#include <numeric>

namespace wherry::plan {
namespace {

bool is_permitted(const Op& op, size_t output, size_t input) {
  return output < op.schema->reuse.size() && op.inputs[input].value != kNone &&
         op.outputs[output].value != kNone &&
         has(op.schema->reuse[output], op.schema->argument_at(input, op.inputs.size()));
}

// Why the layouts rule a permission out; null if they do not.
const char* layout_objection(const Program& program, const Op& op, size_t output, size_t input) {
  const Use& out = op.outputs[output];
  const Use& in = op.inputs[input];
  if (!indexed_alike(*in.layout, *out.layout)) return "their shapes, strides or item sizes differ";
  if (!program.covers(in)) return "the input is only part of its buffer";
  if (!program.covers(out)) return "the output is only part of its buffer";
  for (size_t other = 0; other < op.inputs.size(); ++other) {
    const Use& alias = op.inputs[other];
    if (alias.value == in.value &&
        !(is_permitted(op, output, other) && alias.layout->offset == in.layout->offset &&
          indexed_alike(*alias.layout, *out.layout))) {
      return "another input reads the same memory in another way";
    }
  }
  return nullptr;
}

class Assignment {
 public:
  Assignment(const Program& program, const Schedule& schedule, bool reuse)
      : program_(program), schedule_(schedule), reuse_(reuse), written_(program.homes.size()) {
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
      for (const InstanceId instance : step.reads) seat(instance, id);
      if (step.kind == StepKind::Run) overlay(step, id);
      for (const InstanceId instance : step.results) seat(instance, id);
    }
    return std::move(slots_);
  }

 private:
  SlotId add(int64_t bytes, HomeId home, StepId step) {
    slots_.slots.push_back({bytes, home, step, step});
    return static_cast<SlotId>(slots_.slots.size() - 1);
  }

  void seat(InstanceId instance, StepId step) {
    const ValueId value = schedule_.instances[instance];
    SlotId& slot = slots_.of_instance[instance];
    if (slot == kNone) {
      const HomeId home = program_.in_arena(value) ? kNone : program_.values[value].home;
      slot = add(program_.arena_bytes(value), home, step);
      if (home != kNone) written_[home] = true;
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
      const HomeId home = program_.values[result].home;
      const SlotId host = slots_.of_instance[step.reads[overlay.read]];
      Slot& slot = slots_.slots[host];
      if (program_.homes[home].external || written_[home] || slot.home != kNone ||
          !dies(overlay.read) ||
          std::ranges::count(hosts, static_cast<int32_t>(overlay.read)) > 0) {
        continue;
      }
      slot.home = home;
      slot.bytes = 0;
      written_[home] = true;
      slots_.of_instance[step.results[overlay.result]] = host;
    }
  }

  const Program& program_;
  const Schedule& schedule_;
  bool reuse_;
  std::vector<bool> written_;  // For each home.
  Slots slots_;
};

bool same_memory(const Slots& slots, InstanceId a, InstanceId b) {
  const HomeId home = slots.holding(a).home;
  return slots.of_instance[a] == slots.of_instance[b] ||
         (home != kNone && home == slots.holding(b).home);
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
    const bool external = program.homes[program.values[in].home].external;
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

std::vector<Overlay> possible_overlays(const Program& program, const Op& op) {
  std::vector<Overlay> overlays;
  for (size_t k = 0; k < op.results.size(); ++k) {
    const ValueId prior = op.results[k].prior;
    if (prior != kNone) overlays.push_back({k, op.read_position(prior), true});
  }
  for (size_t output = 0; output < op.outputs.size(); ++output) {
    for (size_t input = 0; input < op.inputs.size(); ++input) {
      if (!is_permitted(op, output, input)) continue;
      const ValueId host = op.inputs[input].value;
      const size_t result = op.result_position(op.outputs[output].value);
      // A prior is copied before the kernel runs, so it shares memory only with its own result.
      if (op.results[result].prior == kNone &&
          std::ranges::count(op.results, host, &Result::prior) == 0 &&
          layout_objection(program, op, output, input) == nullptr) {
        overlays.push_back({result, op.read_position(host)});
      }
    }
  }
  return overlays;
}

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
