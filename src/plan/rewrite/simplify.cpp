// Small rewrites that each save a pass over memory.
#include <numeric>

#include "plan/ir/cost.h"
#include "plan/rewrite/loss.h"
#include "plan/rewrite/rewrite.h"
#include "schema/split.h"

namespace wherry::plan {
namespace {

bool is_temporary(const Program& program, ValueId value) {
  return program.values[value].backing == kNone;
}

// Whether the value is still in its backing when that op has run.
bool outlasts(const Flow& flow, ValueId value, OpId op) {
  return flow.overwriter[value] == kNone || flow.overwriter[value] > op;
}

void drop_needless_copies(Program& program) {
  const Flow flow(program);
  std::vector<ValueId> original(program.values.size());
  std::iota(original.begin(), original.end(), 0);
  for (Op& op : program.ops) {
    if (std::ranges::any_of(op.reads, [&](ValueId value) { return original[value] != value; })) {
      for (Use& use : op.inputs) use.value = use.value == kNone ? kNone : original[use.value];
      for (Result& made : op.results)
        made.prior = made.prior == kNone ? kNone : original[made.prior];
      link(program, op);
    }
    if (!op.is("copy") && !op.is("cast")) continue;
    const Use& from = op.inputs.back();
    const Use& to = op.outputs[0];
    if (from.value == kNone || !is_temporary(program, to.value) || !program.covers(from) ||
        !program.covers(to) || from.layout->dtype != to.layout->dtype ||
        !indexed_alike(*from.layout, *to.layout)) {
      continue;
    }
    // A copy that is then written in part is needed all the same.
    const std::vector<OpId>& readers = flow.readers[to.value];
    const bool written = std::ranges::any_of(readers, [&](OpId reader) {
      return std::ranges::count(program.ops[reader].results, to.value, &Result::prior) > 0;
    });
    if (readers.empty() || written || !outlasts(flow, from.value, readers.back())) continue;
    original[to.value] = from.value;
    program.notes.push_back({"fuse", op.node, "a copy is left out: its readers use the original"});
  }
}

// Rewrites an op together with the op that makes one of its inputs, which is left dead.
class Folder {
 public:
  Folder(Program& program, const Thresholds& thresholds)
      : program_(program), flow_(program), thresholds_(thresholds) {}

  void run() {
    for (OpId id = 0; id < std::ssize(program_.ops); ++id) {
      const Op& op = program_.ops[id];
      if (std::ranges::count(op.schema->tensors, "grad_scale") > 0) fold_scale(id);
      if (!is_plain_add(*op.schema, *op.attrs) || op.inputs[0].value == op.inputs[1].value)
        continue;
      // Into the later product, so that the other's inputs need not live longer.
      fold_sum(id, flow_.producer[op.inputs[1].value] > flow_.producer[op.inputs[0].value] ? 1 : 0);
    }
  }

 private:
  // The op that makes the operand, if only `reader` needs it and it could run there instead.
  const Op* movable_producer(const Use& use, OpId reader) const {
    const OpId producer = flow_.producer[use.value];
    const Value& value = program_.values[use.value];
    if (producer == kNone || value.written_back || flow_.readers[use.value].size() != 1)
      return nullptr;
    const Op& op = program_.ops[producer];
    const bool movable = std::ranges::all_of(op.reads, [&](ValueId read) {
      // An op that writes in place is about to be dropped, and then overwrites nothing.
      return flow_.overwriter[read] == producer ? flow_.overwriter[use.value] == kNone
                                                : outlasts(flow_, read, reader);
    });
    const bool once =
        std::ranges::count(program_.ops[reader].inputs, use.value, &Use::value) == 1 &&
        program_.ops[reader].results[0].prior != use.value;
    return movable && once && program_.covers(use) && op.results[0].prior == kNone ? &op : nullptr;
  }

  void fold_scale(OpId id) {
    Op& update = program_.ops[id];
    const Use& grad = update.input("grad");
    const Op* scaling = update.input("grad_scale") ? nullptr : movable_producer(grad, id);
    if (scaling == nullptr || !scaling->is("mul")) return;
    const Use& raw = scaling->inputs[0];
    const Use& scale = scaling->inputs[1];
    if (scale.layout->ndim() != 0 || !program_.covers(raw) ||
        raw.layout->dtype != grad.layout->dtype ||
        !indexed_alike(*raw.layout, *scaling->outputs[0].layout)) {
      return;
    }
    update.inputs[update.input_position("grad")].value = raw.value;
    update.inputs[update.input_position("grad_scale")] = scale;
    link(program_, update);
    program_.notes.push_back(
        {"fuse", scaling->node,
         fmt::format("the gradient is scaled inside {}, in the same pass", update.schema->name)});
  }

  void fold_sum(OpId id, size_t side) {
    Op& sum = program_.ops[id];
    const Use& term = sum.inputs[side];
    const Use& other = sum.inputs[1 - side];
    const Layout& out = *sum.outputs[0].layout;
    const Op* product = movable_producer(term, id);
    if (product == nullptr || !is_temporary(program_, term.value) ||
        !(product->is("linear") || product->is("matmul") || product->is("matmul_as")) ||
        product->input("addend") || out.nbytes() < thresholds_.redo_bytes) {
      return;
    }
    const Layout& made = *product->outputs[0].layout;
    if (made.dtype != out.dtype || other.layout->dtype != out.dtype || !out.is_contiguous() ||
        !made.is_contiguous() || !indexed_alike(*term.layout, out)) {
      return;
    }
    const auto shaped_as_made = [&](const Use& use) {
      Layout layout = made;
      layout.offset = use.layout->offset;
      return Use{use.value, program_.pooled(layout)};
    };
    Op fused = *product;
    if (indexed_alike(*other.layout, out)) {
      fused.inputs[fused.input_position("addend")] = shaped_as_made(other);
    } else if (other.layout->shape == Dims{made.shape[-1]} && out.shape[-1] == made.shape[-1]) {
      const size_t position = fused.input_position(fused.is("linear") ? "bias" : "addend");
      if (fused.inputs[position]) return;
      fused.inputs[position] = other;
    } else {
      return;
    }
    fused.outputs = {shaped_as_made(sum.outputs[0])};
    fused.results = sum.results;
    link(program_, fused);
    measure(fused, program_.threads);
    program_.notes.push_back(
        {"fuse", sum.node, fmt::format("the sum is taken inside {}", fused.schema->name)});
    sum = std::move(fused);
  }

  Program& program_;
  Flow flow_;
  const Thresholds& thresholds_;
};

}  // namespace

void simplify(Program& program, const Variant& variant) {
  const Thresholds& thresholds = variant.options.thresholds;
  drop_needless_copies(program);
  remove_dead_ops(program);
  widen_shifted_losses(program, thresholds);
  remove_dead_ops(program);
  Folder(program, thresholds).run();
  remove_dead_ops(program);
}

bool is_plain_add(const Schema& op, const Attrs& attrs) {
  return op.name == "add" && std::get<Scalar>(attrs[op.attr_index("alpha")]).as<double>() == 1;
}

int inspected_scalars(const graph::Node& node) {
  const bool is_special =
      is_plain_add(*node.op, node.attrs) || makes_zero_gradient(*node.op, node.attrs, node.origin);
  return 2 * split_choice(*node.op, node.attrs) + (is_special ? 1 : 0);
}

}  // namespace wherry::plan
