#include "dispatch/eager.h"

#include "core/storage.h"
#include "core/threads.h"
#include "core/tracking/trace.h"

namespace wherry::dispatch {
namespace {

// A block that the profiler hears of.
class Scratch {
 public:
  Scratch(int64_t bytes, const Schema& op) {
    if (bytes == 0) return;
    block_ = Block(bytes);
    if (trace::Sink* sink = trace::sink()) {
      const Origin origin = current_origin();
      id_ = trace::next_id();
      sink->allocated({.id = id_,
                       .bytes = bytes,
                       .identity = {op.interned, origin.source, origin.module, {}, Role::Scratch},
                       .shape = {bytes}});
    }
  }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() {
    block_ = Block();
    trace::Sink* sink = trace::sink();
    if (id_ != 0 && sink != nullptr) sink->freed(id_);
  }

  std::span<std::byte> span() const { return {block_.data(), static_cast<size_t>(block_.bytes())}; }

 private:
  Block block_;
  uint64_t id_ = 0;
};

}  // namespace

void compute(const Call& call, Inference& inference, std::span<const Tensor> outputs,
             std::span<std::byte> scratch) {
  const Schema& op = *call.op;
  const Operands operands{inference.inputs, call.attrs, inference.outputs};
  Context context{
      .dtype = inference.dtype, .threads = num_threads(), .precision = matmul_precision};
  const Scratch own(scratch.empty() ? scratch_bytes(op, context, operands) : 0, op);
  context.scratch = scratch.empty() ? own.span() : scratch;

  std::vector<Pin> pins;
  pins.reserve(call.inputs.size() + outputs.size());
  for (size_t i = 0; i < call.inputs.size(); ++i) {
    if (!call.reads(i)) continue;
    View& view = inference.inputs[i];
    view.data = pins.emplace_back(*call.inputs[i].storage(), view.extent(), Access::Read).data();
  }
  const size_t first_output = pins.size();
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (!outputs[i]) continue;
    View& view = inference.outputs[i];
    Storage& storage = *outputs[i].storage();
    const Access access = view.is_dense() ? Access::Overwrite : Access::Write;
    view.data = pins.emplace_back(storage, view.extent(), access).data();
  }
  run_kernel(op, context, operands);
  for (size_t i = first_output; i < pins.size(); ++i) pins[i].commit();
}

}  // namespace wherry::dispatch
