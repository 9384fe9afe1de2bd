// Clipping needs every gradient's norm before any update. Where the gradients cannot all be kept,
// a first backward pass gives the norms and a second one the updates.
#include "core/system/process.h"
#include "plan/rewrite/rewrite.h"

namespace wherry::plan {
namespace {

// The one number by which the op scales a gradient, or kNone.
ValueId scale_of(const Op& op) {
  if (std::ranges::count(op.schema->tensors, "grad_scale") > 0) return op.input("grad_scale").value;
  return op.is("mul") && op.inputs[1].layout->numel() == 1 ? op.inputs[1].value : kNone;
}

bool is_replayable(const Program& program, const Op& op) {
  return op.origin.phase == Phase::Backward && !op.in_loss && !op.schema->collective &&
         std::ranges::all_of(op.results, [&](const Result& result) {
           return program.values[result.value].backing == kNone;
         });
}

struct Clip {
  ValueId scale = kNone;
  std::vector<ValueId> gradients;  // In the order that they are made.
  int64_t bytes = 0;
};

Clip find_clip(const Program& program, const Flow& flow) {
  Clip clip;
  for (const Op& op : program.ops) {
    if (!is_replayable(program, op)) continue;
    for (const Result& result : op.results) {
      const std::vector<OpId>& readers = flow.readers[result.value];
      if (readers.size() < 2 || program.ops[readers[0]].origin.phase == Phase::Backward) continue;
      const ValueId scale = scale_of(program.ops[readers.back()]);
      if (scale == kNone || flow.producer[scale] < readers[readers.size() - 2]) continue;
      if (clip.scale == kNone) clip.scale = scale;
      if (clip.scale != scale) continue;
      clip.gradients.push_back(result.value);
      clip.bytes += program.values[result.value].bytes;
    }
  }
  return clip;
}

// The backward ops that these values come from. One that reads what has been overwritten by the
// time of the clip cannot run again, so its results are kept.
std::vector<bool> ancestors_of(const Program& program, const Flow& flow,
                               std::vector<ValueId> values, OpId when) {
  std::vector<bool> chosen(program.ops.size());
  while (!values.empty()) {
    const OpId id = flow.producer[values.back()];
    values.pop_back();
    if (id == kNone || chosen[id] || !is_replayable(program, program.ops[id])) continue;
    const std::vector<ValueId>& reads = program.ops[id].reads;
    chosen[id] = std::ranges::all_of(reads, [&](ValueId read) {
      return flow.overwriter[read] == kNone || flow.overwriter[read] > when;
    });
    if (chosen[id]) values.insert(values.end(), reads.begin(), reads.end());
  }
  return chosen;
}

}  // namespace

int64_t clipped_gradient_bytes(const Program& program) {
  return find_clip(program, Flow(program)).bytes;
}

// Keeps only the share of the gradients that is made last, and makes the others again.
void replay_backward(Program& program, const Variant& variant) {
  const double kept_share = variant.kept_gradients;
  if (kept_share == 1) return;
  const Flow flow(program);
  auto [scale, gradients, bytes] = find_clip(program, flow);
  const auto most = static_cast<int64_t>(static_cast<double>(bytes) * (1 - kept_share));
  for (; !gradients.empty() && bytes > most; gradients.pop_back()) {
    bytes -= program.values[gradients.back()].bytes;
  }
  if (gradients.empty()) return;

  const OpId clip = flow.producer[scale];
  const std::vector<bool> chosen = ancestors_of(program, flow, gradients, clip);
  std::vector<ValueId> second(program.values.size(), kNone);
  const auto redirect = [&](ValueId& value) {
    if (value != kNone && second[value] != kNone) value = second[value];
  };
  std::vector<Op> copies;
  for (OpId id = 0; id < clip; ++id) {
    if (!chosen[id]) continue;
    Op& copy = copies.emplace_back(program.ops[id]);
    for (Result& result : copy.results) {
      second[result.value] = program.add(Value(program.values[result.value]));
      redirect(result.value);
      redirect(result.prior);
    }
    for (Use& use : copy.inputs) redirect(use.value);
    for (Use& use : copy.outputs) redirect(use.value);
    copy.replayed = true;
    copy.after = {scale};
    link(program, copy);
  }
  for (const ValueId gradient : gradients) {
    Op& reader = program.ops[flow.readers[gradient].back()];
    for (Use& use : reader.inputs) {
      if (use.value == gradient) redirect(use.value);
    }
    link(program, reader);
  }
  program.notes.push_back(
      {"recompute", program.ops[clip].node,
       fmt::format("{} of gradients cannot wait for the clip, so backward makes them twice",
                   format_size(bytes))});
  program.ops.insert(program.ops.begin() + clip + 1, copies.begin(), copies.end());
}

}  // namespace wherry::plan
