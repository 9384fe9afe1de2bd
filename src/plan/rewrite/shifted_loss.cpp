// A loss over some rows of the logits, as in logits[:, :-1], becomes one over all rows that
// ignores the others. That saves a copy each way, and lets the loss run in tiles.
#include "plan/rewrite/loss.h"
#include "schema/rules/loss.h"

namespace wherry::plan {
namespace {

struct Shift {
  Use part;     // Of the logits.
  Layout rows;  // The same part, as a layout of one element for each row.
  OpId backward = kNone;
  OpId scatter = kNone;  // Copies the gradient into zeros.
};

std::optional<Layout> rows_of(const Layout& part) {
  const int64_t classes = part.shape[-1];
  Dims strides;
  for (int64_t dim = 0; dim + 1 < part.ndim(); ++dim) {
    if (part.strides[dim] % classes != 0) return {};
    strides.push_back(part.strides[dim] / classes);
  }
  if (part.strides[-1] != 1 || part.offset % classes != 0 || part.may_repeat_elements()) return {};
  return strided_layout(part.shape.without(-1), strides, DType::Int64, part.offset / classes);
}

bool is_plain_copy(const Op& op) {
  return op.is("copy") && op.inputs[1].layout->dtype == op.outputs[0].layout->dtype &&
         op.inputs[1].layout->shape == op.outputs[0].layout->shape;
}

bool scatters_back(const Program& program, const Flow& flow, const Op& op, const Use& part) {
  const auto [value, zeros] = op.results[0];
  if (!is_plain_copy(op) || zeros == kNone || flow.producer[zeros] == kNone) return false;
  const Op& filler = program.ops[flow.producer[zeros]];
  return makes_zero_gradient(*filler.schema, *filler.attrs, filler.origin) &&
         program.covers(filler.outputs[0]) && program.values[value].backing == kNone &&
         program.values[value].bytes == program.values[part.value].bytes &&
         program.covers(op.inputs[1]) && op.inputs[1].layout->is_contiguous() &&
         same_elements(*op.outputs[0].layout, *part.layout);
}

std::optional<Shift> match_shift(const Program& program, const Flow& flow, OpId entropy) {
  const Op& op = program.ops[entropy];
  const Use& logits = op.input("logits");
  const OpId maker = flow.producer[logits.value];
  const std::optional<OpId> backward = backward_of(program, flow, entropy);
  if (maker == kNone || !backward || !is_plain_copy(program.ops[maker]) ||
      std::get<int64_t>(op.attr("reduction")) == rules::kReduceNone) {
    return {};
  }
  const Op& copy = program.ops[maker];
  const Use& part = copy.inputs[1];
  const Value& all = program.values[part.value];
  const int64_t classes = logits.layout->shape[1];
  if (all.backing != kNone || !program.covers(copy.outputs[0]) || !logits.layout->is_contiguous() ||
      !copy.outputs[0].layout->is_contiguous() || part.layout->ndim() < 2 ||
      part.layout->shape[-1] != classes || 2 * part.layout->nbytes() < all.bytes ||
      all.bytes % (classes * itemsize(logits.layout->dtype)) != 0) {
    return {};
  }
  const std::optional<Layout> rows = rows_of(*part.layout);
  if (!rows) return {};
  if (*backward == kNone) return Shift{part, *rows};
  const std::vector<OpId>& readers = flow.readers[program.ops[*backward].outputs[0].value];
  if (readers.size() != 1 || !scatters_back(program, flow, program.ops[readers[0]], part))
    return {};
  return Shift{part, *rows, *backward, readers[0]};
}

void rewrite(Program& program, OpId id, const Shift& shift, Replacements& replacements) {
  Op entropy = program.ops[id];
  const Layout& some = *entropy.input("logits").layout;
  const int64_t classes = some.shape[1];
  const int64_t rows = program.values[shift.part.value].bytes / itemsize(some.dtype) / classes;
  const Layout* all = program.pooled(contiguous_layout({rows, classes}, some.dtype));

  Builder build(program, replacements[id].emplace());
  build.stand_for(program.ops[id]);
  const Scalar ignored = std::get<int64_t>(entropy.attr("ignore_index"));
  const Use blank = build.emit("full", {}, {Dims{rows}, ignored, DType::Int64});
  const Use target = build.fresh(*blank.layout);
  build.copy(
      build.with(entropy.input("target"), shift.rows.shape, contiguous_strides(shift.rows.shape)),
      {{target.value, program.pooled(shift.rows)}, blank.value});
  const Use lse = build.fresh(contiguous_layout({rows}, entropy.outputs[1].layout->dtype));
  const auto widen = [&](Op& op) {
    op.inputs[op.input_position("logits")] = {shift.part.value, all};
    op.inputs[op.input_position("target")] = target;
  };
  widen(entropy);
  entropy.outputs[1] = lse;
  entropy.results[1] = {lse.value};
  program.notes.push_back(
      {"fuse", entropy.node, "rows that the loss leaves out are ignored, not cut away"});
  build.add(std::move(entropy));
  if (shift.backward == kNone) return;

  Op backward = program.ops[shift.backward];
  widen(backward);
  backward.inputs[backward.input_position("lse")] = lse;
  backward.outputs = {{program.ops[shift.scatter].results[0].value, all}};
  backward.results = {{backward.outputs[0].value}};
  Builder(program, replacements[shift.backward].emplace()).add(std::move(backward));
  replacements[shift.scatter].emplace();
}

}  // namespace

bool makes_zero_gradient(const Schema& op, const Attrs& attrs, const Origin& origin) {
  return origin.phase == Phase::Backward && op.name == "full" &&
         std::get<Scalar>(attrs[op.attr_index("value")]).as<double>() == 0;
}

void widen_shifted_losses(Program& program, const Thresholds& thresholds) {
  const Flow flow(program);
  Replacements replacements(program.ops.size());
  for (OpId id = 0; id < std::ssize(program.ops); ++id) {
    const Op& op = program.ops[id];
    if (!op.is("cross_entropy")) continue;
    if (op.input("logits").layout->nbytes() < std::max<int64_t>(thresholds.logits_bytes, 1))
      continue;
    if (const std::optional<Shift> shift = match_shift(program, flow, id)) {
      rewrite(program, id, *shift, replacements);
    }
  }
  replace_ops(program, std::move(replacements));
}

}  // namespace wherry::plan
