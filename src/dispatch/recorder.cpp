#include "dispatch/recorder.h"

#include "core/tracking/trace.h"

namespace wherry::dispatch {
namespace {

using graph::BufferId;
using graph::Value;

thread_local Recorder* current_recorder = nullptr;

// Of reads that do not fit. The last limit ends a loop that waits for a real value.
constexpr int kMostPlannedRefusals = 8;
constexpr int kMostStandIns = 1000;

constexpr const char* kAbandoned =
    "this tensor has no values: it comes from a to_static call that was only planned, was refused, "
    "or raised an error";
constexpr const char* kConsumed =
    "this gradient was released when optimizer.step() had used it, to stay within the memory "
    "budget. Pass keep_grads=True to to_static to keep it, or call zero_grad() before backward()";

}  // namespace

Recorder* Recorder::current() { return current_recorder; }

Recorder::Pause::Pause() : paused_(std::exchange(current_recorder, nullptr)) {}
Recorder::Pause::~Pause() { current_recorder = paused_; }

Recorder::Recorder(RecorderOptions options) : options_(std::move(options)) {
  require(Journal::current() == nullptr, "to_static: this thread is recording already");
  if (options_.check_views) view_check_.emplace();
  current_recorder = this;
  Journal::current() = &journal_;
  want_origins(true);
}

Recorder::~Recorder() {
  stop();
  if (!finished_) abandon();
}

void Recorder::stop() {
  if (!std::exchange(recording_, false)) return;
  current_recorder = nullptr;
  Journal::current() = nullptr;
  want_origins(false);
}

void Recorder::abandon() {
  for (const Slot& slot : record_.slots) {
    const auto storage = slot.storage.lock();
    if (!storage) continue;
    // A plan that stopped halfway may have put other values in a gradient's memory.
    if (changed_tensors_ && slot.consumed && slot.kept) storage->release(kConsumed);
    if (!slot.written) continue;
    if (!changed_tensors_) storage->restore_version(slot.version);
    // New optimizer state stays: untouched, it means what having none did.
    const bool lasting =
        journal_.predates(storage->id()) ||
        (slot.identity.role == Role::OptimizerState && slot.initial == StorageState::Constant);
    if (!lasting) storage->release(kAbandoned);
  }
  journal_.roll_back();
}

Slot* Recorder::find_slot(const Storage& storage) {
  const auto found = slot_of_.find(storage.id());
  return found == slot_of_.end() ? nullptr : &record_.slots[found->second];
}

Value Recorder::value_of(const Tensor& tensor, bool is_new) {
  Value value{.layout = tensor.layout()};
  const auto& storage = tensor.storage();
  auto found = slot_of_.find(storage->id());
  if (found == slot_of_.end()) {
    if (!is_new) storage->require_data();
    found = slot_of_.emplace(storage->id(), record_.add_slot(storage)).first;
  }
  value.buffer = found->second;
  // An empty view may start past the end of its storage.
  if (value.layout.numel() == 0) value.layout.offset = 0;
  return value;
}

int64_t Recorder::record(const Call& call, DType dtype, std::span<const Tensor> outputs,
                         const Origin& origin) {
  graph::Node node{.op = call.op, .attrs = call.attrs, .dtype = dtype, .origin = origin};
  node.inputs.reserve(call.inputs.size());
  for (size_t i = 0; i < call.inputs.size(); ++i) {
    const Tensor& input = call.inputs[i];
    node.inputs.push_back(call.reads(i) ? value_of(input, false) : Value{.layout = input.layout()});
    if (!call.reads(i)) node.inputs.back().layout.offset = 0;
  }
  for (const Tensor& output : outputs) {
    const bool is_new = output && output.storage()->state() == StorageState::Pending &&
                        !journal_.predates(output.storage()->id());
    node.outputs.push_back(output ? value_of(output, is_new) : Value{});
    if (!output) continue;
    Slot& slot = record_.slots[node.outputs.back().buffer];
    slot.written = true;
    slot.consumed = false;
  }
  record_.nodes.push_back(std::move(node));
  shared_.watch_last_node(record_);
  if (view_check_) view_check_->mark();
  return static_cast<int64_t>(record_.nodes.size()) - 1;
}

void Recorder::note_view(const Call& call, const Tensor& view, const Origin& origin) {
  if (!view_check_) return;
  view_check_->mark();
  view_check_->view(call.inputs[0], view, call.op->name == "detach", origin.source);
}

void Recorder::note_accesses(const Call& call, std::span<const Tensor> targets,
                             const Origin& origin) {
  if (!view_check_ || origin.phase != Phase::Forward) return;
  view_check_->mark();
  for (size_t i = 0; i < call.inputs.size(); ++i) {
    if (call.reads(i)) view_check_->read(call.inputs[i], origin.source);
  }
  for (const Tensor& target : targets) {
    if (target && !call.is_part) view_check_->write(target, origin.source);
  }
}

void Recorder::relabel(const Storage& storage) {
  if (Slot* slot = find_slot(storage)) slot->identity = storage.identity();
}

bool Recorder::defers(const Tensor& tensor) {
  if (view_check_) view_check_->read(tensor, current_source());
  repeatable_ = false;
  if (tensor.storage()->is_shared()) {
    // Another storage on the same array may have been written.
    return std::any_of(record_.slots.begin(), record_.slots.end(), [](const Slot& slot) {
      return slot.written && slot.kept && slot.kept->is_shared();
    });
  }
  const Slot* slot = find_slot(*tensor.storage());
  return slot != nullptr && slot->written;
}

Tensor Recorder::compute_early(const Tensor& tensor) {
  const Origin origin = current_origin();
  if (std::find(early_reads_.begin(), early_reads_.end(), origin.source) == early_reads_.end()) {
    early_reads_.push_back(origin.source);
  }
  const Layout layout = contiguous_layout(tensor.shape(), tensor.dtype());
  if (layout.numel() == 0) return constant_tensor(layout);
  const Value wanted = value_of(tensor, false);
  const Identity identity{.source = origin.source, .module = origin.module};
  Tensor result(std::make_shared<Storage>(layout, StorageState::Pending, identity), layout);

  if (stand_ins_ >= kMostPlannedRefusals) return stand_in(std::move(result), origin);

  Record record = record_;
  record.nodes.push_back(copy_node(wanted, {record.add_slot(result.storage()), 0, layout}, origin));
  shared_.resolve(record);
  record = ancestors_of_last(std::move(record));
  const Program program = assemble(record.slots, std::move(record.nodes));
  const Pause pause;
  std::shared_ptr<runtime::Prepared> prepared;
  try {
    prepared = runtime::prepare(program.graph, program.bindings, options_.plan);
  } catch (const runtime::BudgetError& for_read) {
    if (!refusal_ || for_read.minimum_bytes() > refusal_->minimum_bytes()) refusal_ = for_read;
    return stand_in(std::move(result), origin);
  }
  bool wrote_externals = false;
  runtime::execute(*prepared, program.graph, program.bindings, wrote_externals);
  return result;
}

Tensor Recorder::stand_in(Tensor result, const Origin& origin) {
  if (!refused_read_) refused_read_ = origin.source;
  const Layout& layout = result.layout();
  if (++stand_ins_ > kMostStandIns || layout.nbytes() > plan::kMiB) raise_refusal();
  result.storage()->allocate(false);
  const Pin pin(*result.storage(), layout.extent(), Access::Overwrite);
  const Attrs attrs{layout.shape, Scalar(1), layout.dtype};
  const View output{layout, pin.data()};
  run_kernel(schema_named("full"), {.dtype = layout.dtype, .threads = 1},
             {{}, attrs, {&output, 1}});
  return result;
}

void Recorder::raise_refusal() const {
  if (!refusal_ || !recording_) return;
  runtime::BudgetError refusal = refusal_so_far();
  refusal.append(
      fmt::format("\n  The step stopped after it read a value, at {}. What follows may need more.",
                  to_string(refused_read_)));
  throw runtime::BudgetError(std::move(refusal));
}

// A budget that is enough for a read is of no use if the ops before it need more.
runtime::BudgetError Recorder::refusal_so_far() const {
  Record record = record_;
  shared_.resolve(record);
  for (Slot& slot : record.slots) {
    // The function's own variables are alive now, and will not be when it returns.
    const Role role = slot.identity.role;
    if (!slot.kept && (role == Role::Activation || role == Role::Saved)) slot.storage.reset();
  }
  const Program program = assemble(record.slots, std::move(record.nodes));
  try {
    runtime::prepare(program.graph, program.bindings, options_.plan);
  } catch (const runtime::BudgetError& for_all) {
    if (for_all.minimum_bytes() > refusal_->minimum_bytes()) return for_all;
  }
  return *refusal_;
}

void Recorder::consume(const Tensor& gradient) {
  // Part of a larger storage, or one that NumPy sees, is not the optimizer's to release.
  const bool whole = gradient.layout().nbytes() == gradient.storage()->bytes();
  if (!options_.release_gradients || !whole || gradient.storage()->is_shared()) return;
  // Nor is a tensor of the caller's, which backward did not make.
  const Storage& storage = *gradient.storage();
  if (journal_.predates(storage.id()) && storage.identity().role != Role::Gradient) return;
  if (Slot* slot = find_slot(storage)) slot->consumed = true;
}

bool Recorder::is_consumed(const Tensor& gradient) {
  const Storage& storage = *gradient.storage();
  return storage.state() == StorageState::Released && storage.release_reason() == kConsumed;
}

void Recorder::keep(const Tensor& result) {
  if (Slot* slot = find_slot(*result.storage())) {
    slot->returned = true;
    slot->consumed = false;
  }
}

bool Recorder::leaves_nothing_behind() const {
  return std::ranges::all_of(record_.slots, [&](const Slot& slot) {
    const auto storage = slot.storage.lock();
    if (!storage || !slot.written) return !(slot.consumed && slot.kept);
    if (journal_.predates(storage->id())) return !slot.consumed;
    return slot.returned && slot.initial == StorageState::Pending;
  });
}

std::shared_ptr<runtime::Prepared> Recorder::prepare() {
  require(recording_, "to_static: this recording has ended");
  stop();
  std::exchange(shared_, {}).resolve(record_);
  program_ = assemble(record_.slots, std::move(record_.nodes));
  program_.graph.early_reads = early_reads_;
  draws_ = default_generator().state().offset - first_draw_.offset;
  repeatable_ = repeatable_ && options_.plan.offload.empty() && leaves_nothing_behind();
  options_.plan.freed_before_run = journal_.held_bytes();
  try {
    prepared_ = runtime::prepare(program_.graph, program_.bindings, options_.plan);
  } catch (const runtime::BudgetError& for_all) {
    if (!refusal_ || for_all.minimum_bytes() > refusal_->minimum_bytes()) refusal_ = for_all;
  }
  if (!refusal_) return prepared_;
  prepared_.reset();
  if (refused_read_) {
    refusal_->append(
        fmt::format("\n  The step did not fit where it reads a value, at {}, and went on with 1 "
                    "for it. Another "
                    "value may take a path that needs more.",
                    to_string(refused_read_)));
  }
  throw runtime::BudgetError(*refusal_);
}

void Recorder::scale_arguments(const std::string& name, double factor) {
  require(prepared_ != nullptr, "to_static: this recording has no plan to run");
  const auto [found, is_new] = scaled_.try_emplace(name);
  for (graph::Node& node : is_new ? std::span(program_.graph.nodes) : std::span<graph::Node>()) {
    for (const Argument& argument : node.op->arguments) {
      if (argument.type != ArgType::Float || argument.name != name) continue;
      double& value = std::get<double>(node.attrs[node.op->attr_index(name)]);
      found->second.emplace_back(&value, value);
    }
  }
  for (const auto& [value, recorded] : found->second) *value = recorded * factor;
}

void Recorder::draw_again() {
  if (draws_ == 0) return;
  const Random now = default_generator().state();
  for (graph::Node& node : program_.graph.nodes) {
    for (Attr& attr : node.attrs) {
      Random* draw = std::get_if<Random>(&attr);
      if (draw == nullptr || draw->seed != first_draw_.seed) continue;
      const uint64_t place = draw->offset - first_draw_.offset;
      if (place >= draws_) continue;
      draw->seed = now.seed;
      draw->offset = now.offset + place;
    }
  }
  first_draw_ = now;
  default_generator().set_state({now.seed, now.offset + draws_});
}

void Recorder::run() {
  require(prepared_ != nullptr, "to_static: this recording has no plan to run");
  if (finished_) draw_again();
  journal_.let_go();
  runtime::execute(*prepared_, program_.graph, program_.bindings, changed_tensors_);
  if (std::exchange(finished_, true)) return;
  for (const Slot& slot : record_.slots) {
    const auto storage = slot.consumed ? slot.storage.lock() : nullptr;
    if (storage) storage->release(kConsumed);
  }
  // A recording may be kept to run again, for which the plan needs only the nodes' scalars.
  journal_ = Journal();
  record_ = Record();
  slot_of_ = decltype(slot_of_)();
  for (graph::Node& node : program_.graph.nodes) {
    node.inputs = std::vector<Value>();
    node.outputs = std::vector<Value>();
  }
}

}  // namespace wherry::dispatch
