#include "dispatch/dispatch.h"

#include "core/storage.h"
#include "core/tracking/trace.h"
#include "dispatch/eager.h"
#include "dispatch/inference.h"
#include "dispatch/recorder.h"

namespace wherry::dispatch {
namespace {

void write_to(const Tensor& target, const Tensor& source) {
  static const Schema& copy = schema_named("copy");
  Call call{&copy, Form::InPlace, {target, source}, {}, true};
  run(call);
}

// Replaces the inputs whose layouts the kernel does not take. Returns whether there were any.
bool make_acceptable(Call& call, const Inference& inference) {
  if (call.op->accepts == nullptr) return false;
  bool changed = false;
  for (size_t i = 0; i < call.inputs.size(); ++i) {
    if (!call.reads(i) || call.op->accepts(call.argument_at(i), inference.inputs[i])) continue;
    call.inputs[i] = copy_of(call.inputs[i]);
    changed = true;
  }
  return changed;
}

// Whether the kernel may write this output straight to the tensor of an in-place call.
bool can_write_directly(const Call& call, size_t output, const Tensor& target,
                        const Layout& result) {
  const Layout& layout = target.layout();
  if (layout.dtype != result.dtype) return false;
  if (!call.op->elementwise && !indexed_alike(layout, result)) return false;
  for (size_t i = 0; i < call.inputs.size(); ++i) {
    if (!call.reads(i)) continue;
    const Tensor& input = call.inputs[i];
    if (input.storage() != target.storage()) {
      // Two storages can lie on one NumPy array.
      if (input.storage()->is_shared() && target.storage()->is_shared()) return false;
    } else if (input.layout().extent().meets(layout.extent())) {
      const bool permitted = has(call.op->reuse[output], call.argument_at(i));
      if (!permitted || !same_elements(input.layout(), layout)) return false;
    }
  }
  return true;
}

// The storage of an input that dies with this call, and that the output may lie on.
std::shared_ptr<Storage> reusable_storage(const Call& call, size_t output, const Layout& result) {
  const Mask permitted = call.op->reuse[output];
  for (size_t i = 0; permitted != 0 && i < call.inputs.size(); ++i) {
    const Tensor& input = call.inputs[i];
    if (input && has(permitted, call.argument_at(i)) && input.is_sole_owner() &&
        input.storage()->owns_memory() && indexed_alike(input.layout(), result)) {
      return input.storage();
    }
  }
  return nullptr;
}

Tensor new_output(const Call& call, size_t output, const Layout& result, const Origin& origin) {
  const Identity identity{
      .op = call.op->interned,
      .source = origin.source,
      .module = origin.module,
      .role = origin.phase == Phase::Backward ? Role::Gradient : Role::Activation};
  // While recording, the planner decides what is reused.
  if (Recorder::current() == nullptr) {
    if (auto storage = reusable_storage(call, output, result)) {
      storage->set_identity(identity);
      return {std::move(storage), result};
    }
  }
  auto storage = std::make_shared<Storage>(result, StorageState::Pending, identity);
  if (Recorder::current() == nullptr) storage->allocate(false);
  return {std::move(storage), result};
}

// Times one op for the profiler, if there is one.
class Span {
 public:
  Span() { mark(event_.begin); }
  void inferred() { mark(event_.inferred); }
  void started() { mark(event_.started); }
  void finish(const Call& call, const Inference& inference, const Origin& origin, int64_t node) {
    if (sink_ == nullptr || sink_ != trace::sink()) return;
    event_.end = trace::now();
    if (event_.started == 0) event_.started = event_.end;
    event_.op = call.op->interned;
    event_.inputs = inference.inputs;
    event_.outputs = inference.outputs;
    event_.attrs = call.attrs;
    event_.origin = origin;
    event_.flops = call.op->flops({inference.inputs, call.attrs, inference.outputs});
    event_.node = node;
    sink_->op(event_);
  }

 private:
  void mark(int64_t& time) const {
    if (sink_ != nullptr) time = trace::now();
  }
  trace::Sink* sink_ = trace::sink();
  trace::OpEvent event_;
};

std::vector<Tensor> make_view(const Call& call, Inference& inference) {
  const Tensor& base = call.inputs[0];
  inference.outputs[0].is_number = false;
  Tensor view = base.with_layout(inference.outputs[0]);
  view.impl()->untracked = base.impl()->untracked;
  return {std::move(view)};
}

}  // namespace

std::vector<Tensor> run(Call& call) {
  Span span;
  Inference inference = infer(call);
  span.inferred();
  const Origin origin = current_origin();
  Recorder* recorder = Recorder::current();
  if (call.op->view) {
    std::vector<Tensor> view = make_view(call, inference);
    if (recorder != nullptr) recorder->note_view(call, view[0], origin);
    span.finish(call, inference, origin, -1);
    return view;
  }

  std::vector<Tensor> targets;
  if (call.form == Form::InPlace) {
    for (size_t i = 0; i < inference.outputs.size(); ++i) {
      targets.push_back(inference.outputs[i] ? call.inputs[call.target_of(i)] : Tensor());
    }
  }
  if (recorder != nullptr) recorder->note_accesses(call, targets, origin);
  if (make_acceptable(call, inference)) {
    // The copies were ops of their own, so this op's span starts after them.
    span = Span();
    call.form = Form::Pure;
    inference = infer(call);
    call.form = targets.empty() ? Form::Pure : Form::InPlace;
    span.inferred();
  }

  std::vector<Tensor> outputs(inference.outputs.size());
  for (size_t i = 0; i < outputs.size(); ++i) {
    View& result = inference.outputs[i];
    if (!result) continue;
    const bool direct = !targets.empty() && can_write_directly(call, i, targets[i], result);
    outputs[i] = direct ? targets[i] : new_output(call, i, result, origin);
    result = {outputs[i].layout()};
  }
  int64_t node = -1;
  if (recorder != nullptr) {
    node = recorder->record(call, inference.dtype, outputs, origin);
  } else {
    span.started();
    compute(call, inference, outputs);
  }
  span.finish(call, inference, origin, node);
  if (targets.empty()) return outputs;

  for (size_t i = 0; i < targets.size(); ++i) {
    if (!targets[i]) continue;
    if (outputs[i].impl() != targets[i].impl()) write_to(targets[i], outputs[i]);
    if (call.is_part || targets[i].impl()->untracked) continue;
    targets[i].storage()->note_write(call.op->interned);
  }
  return targets;
}

Tensor copy_of(const Tensor& source) { return copy_of(source, contiguous_strides(source.shape())); }

Tensor copy_of(const Tensor& source, const Dims& strides) {
  static const Name op = intern("copy");
  Tensor copy = constant_tensor(strided_layout(source.shape(), strides, source.dtype()));
  Identity identity = copy.storage()->identity();
  identity.op = op;
  copy.storage()->set_identity(identity);
  write_to(copy, source);
  return copy;
}

Tensor values_of(const Tensor& tensor) {
  Recorder* recorder = Recorder::current();
  if (recorder != nullptr && recorder->defers(tensor)) return recorder->compute_early(tensor);
  tensor.storage()->require_data();
  const bool on_disk = tensor.storage()->state() == StorageState::OnDisk;
  if (tensor.layout().is_contiguous() && !on_disk) return tensor;
  const Recorder::Pause pause;
  return copy_of(tensor);
}

void label(const Tensor& tensor, const Identity& identity) {
  tensor.storage()->set_identity(identity);
  if (Recorder* recorder = Recorder::current()) recorder->relabel(*tensor.storage());
}

}  // namespace wherry::dispatch
