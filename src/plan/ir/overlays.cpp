#include "plan/ir/overlays.h"

namespace wherry::plan {

bool is_permitted(const Op& op, size_t output, size_t input) {
  return output < op.schema->reuse.size() && op.inputs[input].value != kNone &&
         op.outputs[output].value != kNone &&
         has(op.schema->reuse[output], op.schema->argument_at(input, op.inputs.size()));
}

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

}  // namespace wherry::plan
