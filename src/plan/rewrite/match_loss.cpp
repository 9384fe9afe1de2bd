// Recognizes a linear layer, its cross-entropy and their gradients.
#include "plan/rewrite/loss.h"

namespace wherry::plan {
namespace {

bool is_private(const Program& program, const Use& use) {
  return program.values[use.value].backing == kNone && program.covers(use);
}

// Whether the op only converts or scales all of one value, so that zeros stay zeros.
bool is_link(const Program& program, const Op& op) {
  if (!op.is("cast") && !op.is("mul") && !op.is("div")) return false;
  const Use& from = op.inputs[op.is("mul") && op.inputs[0].layout->ndim() == 0 ? 1 : 0];
  const Use& to = op.outputs[0];
  const auto large = std::ranges::count_if(op.inputs, [](auto& u) { return u.layout->ndim() > 0; });
  return large == 1 && is_private(program, from) && is_private(program, to) &&
         from.layout->is_contiguous() && to.layout->is_contiguous() &&
         from.layout->shape == to.layout->shape && is_floating(from.layout->dtype) &&
         is_floating(to.layout->dtype);
}

bool sums_rows(const Op& op, int64_t classes) {
  const Layout& x = *op.inputs[0].layout;
  if (!x.is_contiguous() || x.shape[-1] != classes) return false;
  if (op.is("column_sum")) return true;
  return op.outputs[0].layout->numel() == classes &&
         !std::get<Dims>(op.attr("dims")).contains(x.ndim() - 1);
}

bool match_reader(const Program& program, OpId id, const Use& gradient, Loss& loss) {
  const Op& op = program.ops[id];
  const Views views(program);
  if (op.results.size() != 1 || op.results[0].prior != kNone ||
      std::ranges::count(op.inputs, gradient.value, &Use::value) != 1) {
    return false;
  }
  const auto take = [&](LogitsReader& reader, const Use& addend, const Use& out) {
    return !std::exchange(reader, {id, addend, out});
  };
  if (op.is("column_sum") || op.is("sum")) {
    return program.covers(op.inputs[0]) && sums_rows(op, loss.classes()) &&
           take(loss.bias_gradient, {}, views.flat(op.outputs[0], 0, loss.classes()));
  }
  const std::optional<Product> p = views.as_product(op);
  if (!p || p->bias) return false;
  const auto is = [&](const Use& a, const Use& b) {
    return same_operand(p->a, a) && same_operand(p->b, b);
  };
  if (is(gradient, views.transposed(loss.logits.b))) {
    return take(loss.input_gradient, p->addend, p->out);
  }
  loss.classes_first = is(views.transposed(gradient), loss.logits.a);
  return (loss.classes_first || is(views.transposed(loss.logits.a), gradient)) &&
         take(loss.weight_gradient, p->addend, p->out);
}

bool match_gradients(const Program& program, const Flow& flow, Loss& loss) {
  Use gradient = program.ops[loss.backward].outputs[0];
  while (flow.readers[gradient.value].size() == 1) {
    const OpId reader = flow.readers[gradient.value][0];
    if (!is_link(program, program.ops[reader])) break;
    loss.backward_links.push_back(reader);
    const Use& next = program.ops[reader].outputs[0];
    gradient = Views(program).with(next, gradient.layout->shape, gradient.layout->strides);
  }
  return std::ranges::all_of(flow.readers[gradient.value], [&](OpId reader) {
    return match_reader(program, reader, gradient, loss);
  });
}

}  // namespace

std::optional<OpId> backward_of(const Program& program, const Flow& flow, OpId entropy) {
  const Op& forward = program.ops[entropy];
  const Use& lse = forward.outputs[1];
  if (!is_private(program, forward.input("logits")) || !is_private(program, lse)) return {};
  const std::vector<OpId>& readers = flow.readers[forward.input("logits").value];
  if (readers.size() == 1 && flow.readers[lse.value].empty()) return kNone;
  if (readers.size() != 2 || flow.readers[lse.value] != std::vector{readers[1]}) return {};
  const Op& op = program.ops[readers[1]];
  if (!op.is("cross_entropy_backward") || !is_private(program, op.outputs[0]) ||
      !same_operand(op.input("lse"), lse)) {
    return {};
  }
  for (const char* name : {"logits", "target", "weight"}) {
    if (!same_operand(op.input(name), forward.input(name))) return {};
  }
  for (const char* name : {"reduction", "ignore_index"}) {
    if (std::get<int64_t>(op.attr(name)) != std::get<int64_t>(forward.attr(name))) return {};
  }
  return readers[1];
}

std::optional<Loss> match_loss(const Program& program, const Flow& flow, OpId entropy) {
  const Layout& logits = *program.ops[entropy].input("logits").layout;
  const std::optional<OpId> backward = backward_of(program, flow, entropy);
  if (!backward || !logits.is_contiguous() || program.ops[entropy].results[0].prior != kNone) {
    return {};
  }
  Loss loss{.head = flow.producer[program.ops[entropy].input("logits").value],
            .entropy = entropy,
            .backward = *backward};
  while (is_link(program, program.ops[loss.head])) {
    const Op& link = program.ops[loss.head];
    const ValueId from = link.inputs[link.inputs[0].layout->ndim() == 0 ? 1 : 0].value;
    if (flow.readers[from].size() != 1) return {};
    loss.forward_links.insert(loss.forward_links.begin(),
                              std::exchange(loss.head, flow.producer[from]));
  }
  const std::optional<Product> product = Views(program).as_product(program.ops[loss.head]);
  if (!product || product->addend || !program.covers(product->out) ||
      product->out.layout->shape != logits.shape) {
    return {};
  }
  loss.logits = *product;
  if (loss.backward != kNone && !match_gradients(program, flow, loss)) return {};
  return loss;
}

}  // namespace wherry::plan
