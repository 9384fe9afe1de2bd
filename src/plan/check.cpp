// The checker. It knows only addresses, and what the declarations permit.
#include <map>

#include "plan/plan.h"

namespace wherry::plan {
namespace {

// A space is a buffer that outlives the call, or one of these.
constexpr int32_t kArena = -1;
constexpr int32_t kScratchFile = -2;
constexpr ValueId kGarbage = -2;

struct Place {
  int32_t space = kArena;
  ByteRange range;

  bool meets(const Place& other) const { return space == other.space && range.meets(other.range); }
  bool is(const Place& other) const {
    return space == other.space && range.begin == other.range.begin && range.end == other.range.end;
  }
};

// What every byte holds.
class Contents {
 public:
  void expect(const Place& place, ValueId value) const {
    if (place.range.size() == 0) return;
    const auto found = held_.find({place.space, place.range.begin});
    require(found != held_.end() && found->second.value == value &&
                found->second.end == place.range.end,
            "value {} is not where it is read", value);
  }

  void put(const Place& place, ValueId value) {
    if (place.range.size() == 0) return;
    auto next = held_.lower_bound({place.space, place.range.end});
    while (next != held_.begin()) {
      const auto met = std::prev(next);
      if (met->first.first != place.space || met->second.end <= place.range.begin) break;
      require(met->second.transfers == 0, "bytes that the disk is using are overwritten");
      held_.erase(met);
    }
    held_.emplace(std::pair(place.space, place.range.begin), Held{place.range.end, value});
  }

  void count_transfer(const Place& place, int change) {
    if (place.range.size() > 0) held_.at({place.space, place.range.begin}).transfers += change;
  }

 private:
  struct Held {
    int64_t end;
    ValueId value;
    int transfers = 0;
  };
  std::map<std::pair<int32_t, int64_t>, Held> held_;
};

class Simulation {
 public:
  explicit Simulation(const Plan& plan)
      : plan_(plan), program_(plan.program), runs_(program_.ops.size()) {
    for (ValueId id = 0; id < std::ssize(program_.values); ++id) {
      if (program_.values[id].is_initial()) contents_.put(backing(program_.values[id].backing), id);
    }
  }

  // Transfers that end and begin before the step, and then the step itself if there is one.
  void advance(StepId id) {
    const std::vector<Step>& steps = plan_.schedule.steps;
    const auto& [starts, ends] = plan_.transfers;
    for (; ended_ < ends.size() && steps[ends[ended_]].end == id; ++ended_) {
      end_transfer(steps[ends[ended_]]);
    }
    for (; begun_ < starts.size() && steps[starts[begun_]].begin == id; ++begun_) {
      begin_transfer(steps[starts[begun_]]);
    }
    if (id < std::ssize(steps) && steps[id].kind == StepKind::Run) run(steps[id], id);
  }

  void finish() const {
    require(ended_ == plan_.transfers.ends.size(), "a transfer is never waited for");
    require(std::ranges::count(runs_, 0) == 0, "an op never runs");
    for (ValueId id = 0; id < std::ssize(program_.values); ++id) {
      if (program_.values[id].written_back)
        contents_.expect(backing(program_.values[id].backing), id);
    }
  }

 private:
  Place backing(BackingId id) const {
    const Backing& backing = program_.backings[id];
    return {backing.buffer, {backing.offset, backing.offset + backing.bytes}};
  }

  Place in_arena(int64_t offset, int64_t bytes) const {
    require(offset >= 0 && offset % 64 == 0 && offset + bytes <= plan_.arena_bytes,
            "{} bytes at {} are no place in the arena", bytes, offset);
    return {kArena, {offset, offset + bytes}};
  }

  Place in_memory(InstanceId instance) const {
    const Slot& slot = plan_.slots.holding(instance);
    const int64_t bytes = program_.values[plan_.schedule.instances[instance]].bytes;
    if (slot.backing == kNone) return in_arena(slot.offset, bytes);
    require(
        !program_.backings[slot.backing].on_disk && program_.backings[slot.backing].bytes == bytes,
        "a value lies in a storage that cannot hold it");
    return backing(slot.backing);
  }

  // From where, and to where.
  std::pair<Place, Place> ends_of(const Step& step) const {
    const Value& value = program_.values[plan_.schedule.instances[step.transferred()]];
    const Place memory = in_memory(step.transferred());
    Place disk{kScratchFile, {step.disk_offset, step.disk_offset + value.bytes}};
    if (step.disk_offset == kNone) {
      require(value.backing != kNone && program_.backings[value.backing].on_disk,
              "it has no storage on disk");
      disk = backing(value.backing);
    } else {
      require(disk.range.end <= plan_.spill_bytes, "it lies outside the scratch file");
    }
    return step.kind == StepKind::Read ? std::pair(disk, memory) : std::pair(memory, disk);
  }

  void begin_transfer(const Step& step) {
    const auto [from, to] = ends_of(step);
    contents_.expect(from, plan_.schedule.instances[step.transferred()]);
    contents_.put(to, kGarbage);
    for (const Place& place : {from, to}) contents_.count_transfer(place, 1);
  }

  void end_transfer(const Step& step) {
    require(step.begin < step.end, "a transfer ends before it begins");
    const auto [from, to] = ends_of(step);
    for (const Place& place : {from, to}) contents_.count_transfer(place, -1);
    contents_.put(to, plan_.schedule.instances[step.transferred()]);
  }

  // The result lies exactly on the value that the op reads.
  static void check_overlay(const Op& op, const Result& result, ValueId read) {
    require(result.prior == kNone || result.prior == read, "a prior is copied over an input");
    require(read != op.gate.count, "a result lies on the gate");
    for (size_t k = 0; k < op.outputs.size(); ++k) {
      for (size_t i = 0; i < op.inputs.size(); ++i) {
        const Layout& out = *op.outputs[k].layout;
        const Layout& in = *op.inputs[i].layout;
        if (op.outputs[k].value != result.value || op.inputs[i].value != read) continue;
        if (in.numel() == 0 || out.numel() == 0 || !in.extent().meets(out.extent())) continue;
        require(has(op.schema->reuse[k], op.schema->argument_at(i, op.inputs.size())) &&
                    same_elements(in, out),
                "output {} lies on input {} without permission", k, i);
      }
    }
  }

  void run(const Step& step, StepId id) {
    const Op& op = program_.ops[step.op];
    if (op.schema->collective) {
      require(step.op > std::exchange(last_collective_, step.op), "a collective is out of turn");
    }
    ++runs_[step.op];
    if (op.scratch > 0) {
      const Slot& slot = plan_.slots.slots[plan_.slots.of_scratch[id]];
      contents_.put(scratch_ = in_arena(slot.offset, op.scratch), kGarbage);
    }
    for (size_t i = 0; i < op.reads.size(); ++i) {
      contents_.expect(in_memory(step.reads[i]), op.reads[i]);
    }
    for (size_t k = 0; k < op.results.size(); ++k) {
      const Place place = in_memory(step.results[k]);
      for (size_t i = 0; i < op.reads.size(); ++i) {
        if (!place.meets(in_memory(step.reads[i]))) continue;
        require(place.is(in_memory(step.reads[i])), "a result lies on part of an input");
        check_overlay(op, op.results[k], op.reads[i]);
      }
      require(op.scratch == 0 || !place.meets(scratch_), "a result lies on the scratch");
      contents_.put(place, op.results[k].value);
    }
    for (size_t k = 0; k < op.results.size(); ++k) {
      contents_.expect(in_memory(step.results[k]), op.results[k].value);
    }
  }

  const Plan& plan_;
  const Program& program_;
  Contents contents_;
  Place scratch_;
  std::vector<int> runs_;
  OpId last_collective_ = kNone;
  size_t begun_ = 0;
  size_t ended_ = 0;
};

}  // namespace

void check_plan(const Plan& plan) {
  Simulation simulation(plan);
  StepId id = 0;
  try {
    for (; id <= std::ssize(plan.schedule.steps); ++id) simulation.advance(id);
    simulation.finish();
  } catch (Error& error) {
    const bool at_op = id < std::ssize(plan.schedule.steps) && plan.schedule.steps[id].op != kNone;
    error.prepend(fmt::format(
        "the planner made a wrong plan, which is a bug in wherry: step {}{}: ", id,
        at_op ? fmt::format(", {}", plan.program.ops[plan.schedule.steps[id].op].schema->name)
              : ""));
    throw;
  }
}

}  // namespace wherry::plan
