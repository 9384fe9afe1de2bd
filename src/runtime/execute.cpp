// Runs a plan's steps.
#include <cstring>

#include "core/system/interrupt.h"
#include "core/system/process.h"
#include "core/tracking/trace.h"
#include "runtime/arena.h"
#include "runtime/disk_worker.h"
#include "runtime/prepared.h"
#include "runtime/slot_tracker.h"

namespace wherry::runtime {
namespace {

using plan::kNone;
using plan::Op;
using plan::Step;
using plan::StepKind;

// What is left free between calls, for the next batch and the next record.
constexpr int64_t kHeadroom = 32 * plan::kMiB;

// Where a call's buffers are.
struct Places {
  std::span<const Binding> bindings;
  std::vector<std::byte*> buffers;  // Null unless it outlives the call in memory.
  std::byte* arena = nullptr;
  std::optional<DiskBlock> spilled;
};

class Run {
 public:
  Run(const Prepared& prepared, const graph::Graph& graph, Places& places, bool& wrote_externals)
      : plan_(prepared.plan()),
        program_(plan_.program),
        graph_(graph),
        places_(places),
        wrote_externals_(wrote_externals),
        tracker_(prepared),
        tickets_(plan_.transfers.starts.empty() ? 0 : plan_.schedule.steps.size()) {}

  void all() {
    const std::vector<Step>& steps = plan_.schedule.steps;
    const auto& [starts, ends] = plan_.transfers;
    auto starting = starts.begin();
    auto ending = ends.begin();
    for (plan::StepId id = 0; id <= std::ssize(steps); ++id) {
      for (; ending != ends.end() && steps[*ending].end == id; ++ending) {
        worker(steps[*ending]).wait(tickets_[*ending]);
      }
      tracker_.advance(id);
      for (; starting != starts.end() && steps[*starting].begin == id; ++starting) {
        tickets_[*starting] = start_transfer(steps[*starting]);
      }
      if (id == std::ssize(steps) || steps[id].kind != StepKind::Run) continue;
      poll_interrupt();
      run(steps[id], id);
    }
  }

 private:
  DiskWorker& worker(const Step& step) { return step.kind == StepKind::Read ? reader_ : writer_; }

  std::byte* address(plan::InstanceId instance) const {
    const plan::Slot& slot = plan_.slots.holding(instance);
    if (slot.backing == kNone) return places_.arena + slot.offset;
    const plan::Backing& backing = program_.backings[slot.backing];
    return places_.buffers[backing.buffer] + backing.offset;
  }

  int64_t start_transfer(const Step& step) {
    const plan::Value& value = program_.values[plan_.schedule.instances[step.transferred()]];
    Transfer transfer{.offset = step.disk_offset,
                      .memory = {address(step.transferred()), static_cast<size_t>(value.bytes)}};
    if (step.disk_offset != kNone) {
      transfer.block = &*places_.spilled;
    } else {
      const plan::Backing& backing = program_.backings[value.backing];
      const Binding& binding = places_.bindings[backing.buffer];
      transfer.block = binding.storage->disk();
      transfer.offset = binding.offset + backing.offset;
      if (step.kind == StepKind::Write && backing.external) wrote_externals_ = true;
    }
    return worker(step).submit(transfer);
  }

  static View view_at(const Layout& layout, std::byte* base) {
    return {layout, base == nullptr ? nullptr : base + layout.offset * itemsize(layout.dtype)};
  }

  Operands bind(const Op& op, const Step& step) {
    inputs_.clear();
    outputs_.clear();
    for (const auto& [value, layout] : op.inputs) {
      inputs_.push_back(view_at(
          *layout, value == kNone ? nullptr : address(step.reads[op.read_position(value)])));
    }
    for (const auto& [value, layout] : op.outputs) {
      outputs_.push_back(view_at(
          *layout, value == kNone ? nullptr : address(step.results[op.result_position(value)])));
    }
    if (op.attr_sources.empty()) return {inputs_, *op.attrs, outputs_};
    attrs_ = *op.attrs;
    for (const auto& [position, node, from] : op.attr_sources) {
      const Attr& current = graph_.nodes[node].attrs[from];
      if (Random* tile = std::get_if<Random>(&attrs_[position])) {
        tile->seed = std::get<Random>(current).seed;
        tile->offset = std::get<Random>(current).offset;
      } else {
        attrs_[position] = current;
      }
    }
    return {inputs_, attrs_, outputs_};
  }

  void copy_priors(const Op& op, const Step& step) {
    for (size_t k = 0; k < op.results.size(); ++k) {
      const auto [value, prior] = op.results[k];
      if (prior == kNone) continue;
      std::byte* to = address(step.results[k]);
      const std::byte* from = address(step.reads[op.read_position(prior)]);
      if (to != from) std::memcpy(to, from, program_.values[value].bytes);
    }
  }

  // Does the work of an op that needs no kernel: a copy onto itself, or a product behind a closed
  // gate.
  bool took_shortcut(const Op& op, const Step& step) const {
    static const Schema* const copy = &schema_named("copy");
    const auto is_like_output = [&](const View& x) {
      return x.dtype == outputs_[0].dtype && indexed_alike(x, outputs_[0]);
    };
    if (op.schema == copy) return inputs_[1].data == outputs_[0].data && is_like_output(inputs_[1]);
    if (op.gate.count == kNone) return false;
    int64_t count = 0;
    std::memcpy(&count, address(step.reads[op.read_position(op.gate.count)]), sizeof count);
    const View& addend = inputs_[op.input_position("addend")];
    if (count > op.gate.above || (addend && !is_like_output(addend))) return false;
    if (!addend) {
      std::memset(outputs_[0].data, 0, outputs_[0].nbytes());
    } else if (addend.data != outputs_[0].data) {
      std::memcpy(outputs_[0].data, addend.data, addend.nbytes());
    }
    return true;
  }

  bool writes_external(const Op& op) const {
    return std::ranges::any_of(op.results, [&](const plan::Result& result) {
      return !program_.in_arena(result.value) &&
             program_.backings[program_.values[result.value].backing].external;
    });
  }

  void run(const Step& step, plan::StepId id) {
    const Op& op = program_.ops[step.op];
    const Origin& origin = graph_.nodes[op.node].origin;
    trace::Sink* sink = trace::sink();
    const int64_t begin = sink == nullptr ? 0 : trace::now();
    const Operands operands = bind(op, step);
    Context context{op.dtype, op.threads, {}, op.origin.precision};
    if (op.scratch > 0) {
      context.scratch = {places_.arena + plan_.slots.slots[plan_.slots.of_scratch[id]].offset,
                         static_cast<size_t>(op.scratch)};
    }
    copy_priors(op, step);
    const bool skipped = took_shortcut(op, step);
    try {
      if (!skipped) run_kernel(*op.schema, context, operands);
    } catch (Error& error) {
      if (origin.source) error.append(fmt::format("\n  at {}", to_string(origin.source)));
      throw;
    }
    // Kernels check before they write, so one that throws has changed nothing.
    wrote_externals_ = wrote_externals_ || writes_external(op);
    if (sink == nullptr || sink != trace::sink()) return;
    const bool recorded = graph_.nodes[op.node].op == op.schema;
    sink->op({op.schema->interned, operands.inputs, operands.outputs, operands.attrs, origin, begin,
              begin, begin, trace::now(), skipped ? 0 : op.flops, recorded ? op.node : -1,
              step.again || op.replayed});
  }

  const plan::Plan& plan_;
  const plan::Program& program_;
  const graph::Graph& graph_;
  Places& places_;
  bool& wrote_externals_;
  SlotTracker tracker_;
  std::vector<int64_t> tickets_;  // For each step.
  std::vector<View> inputs_;
  std::vector<View> outputs_;
  Attrs attrs_;
  DiskWorker reader_{false};
  DiskWorker writer_{true};
};

// Claims all disk space first, so that a full disk is found before any tensor changes.
void claim_disk(const Prepared& prepared, Places& places) {
  const plan::Plan& plan = prepared.plan();
  for (const graph::BufferId id : plan.sent_to_disk) {
    places.bindings[id].storage->move_to_disk(prepared.folder);
  }
  for (const Binding& binding : places.bindings) {
    if (binding.storage && binding.storage->disk() != nullptr) binding.storage->disk()->reserve();
  }
  if (plan.spill_bytes > 0) places.spilled.emplace(prepared.folder, plan.spill_bytes).reserve();
}

int64_t bytes_to_allocate(std::span<const Binding> bindings) {
  int64_t bytes = 0;
  for (const auto& [storage, offset] : bindings) {
    if (!storage) continue;
    const StorageState state = storage->state();
    if (state == StorageState::Pending || state == StorageState::Constant)
      bytes += storage->bytes();
  }
  return bytes;
}

void free_memory_for(const Prepared& prepared, std::span<const Binding> bindings,
                     ArenaLease& arena) {
  const int64_t wanted = prepared.plan().arena_bytes;
  const int64_t growth = std::max<int64_t>(wanted - arena.resident_bytes(), 0);
  const int64_t budget = prepared.options.budget;
  const auto needed = [&] { return bytes_to_allocate(bindings) + growth + prepared.allowance; };
  const bool is_short = budget > 0 && resident_bytes() + needed() > budget;
  if (is_short) arena.trim_to(wanted);
  // Blocks that eager work has left behind took their pages from the arena, and return them.
  if (is_short || growth >= plan::kMiB) memory::release_cache();
}

std::vector<Pin> pin_buffers(const Prepared& prepared, Places& places) {
  std::vector<Pin> pins;
  places.buffers.resize(places.bindings.size());
  for (const plan::Backing& backing : prepared.plan().program.backings) {
    if (backing.on_disk || places.buffers[backing.buffer] != nullptr) continue;
    const auto& [storage, offset] = places.bindings[backing.buffer];
    if (storage->state() == StorageState::Pending) storage->allocate(false);
    const ByteRange range{offset, offset + prepared.buffers[backing.buffer].bytes};
    places.buffers[backing.buffer] = pins.emplace_back(*storage, range, Access::Write).data();
  }
  return pins;
}

int64_t headroom(const Prepared& prepared) {
  int64_t inputs = 0;
  for (const graph::Buffer& buffer : prepared.buffers) inputs += buffer.shared ? buffer.bytes : 0;
  return kHeadroom + 2 * inputs;
}

}  // namespace

void execute(const Prepared& prepared, const graph::Graph& graph, std::span<const Binding> bindings,
             bool& wrote_externals) {
  const int64_t budget = prepared.options.budget;
  const bool is_first = !prepared.cached->has_run;
  const auto untracked = [] { return resident_bytes() - memory::reserved(); };
  Places places{.bindings = bindings};
  ArenaLease arena;
  claim_disk(prepared, places);
  free_memory_for(prepared, bindings, arena);
  const std::vector<Pin> pins = pin_buffers(prepared, places);
  places.arena = arena.reserve(prepared.plan().arena_bytes);
  if (trace::Sink* sink = trace::sink()) sink->arena(prepared.plan().arena_bytes, budget);

  const int64_t before = is_first ? untracked() : 0;
  Run(prepared, graph, places, wrote_externals).all();
  if (is_first) note_lasting_growth(untracked() - before);
  prepared.cached->has_run = true;
  if (budget == 0) return;
  const int64_t lacking = resident_bytes() + headroom(prepared) - budget;
  if (lacking > 0) arena.trim_to(arena.resident_bytes() - lacking);
}

}  // namespace wherry::runtime
