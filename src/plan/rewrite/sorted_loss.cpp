// Prepares a linear layer, its cross-entropy and their gradients for the tiler. Rows that count are
// moved to the front, and the products get a gate, so that tiles that hold none can be skipped.
#include "plan/ir/tile_sizes.h"
#include "plan/rewrite/loss.h"
#include "schema/rules/loss.h"

namespace wherry::plan {
namespace {

using rules::kReduceMean;
using rules::kReduceNone;

// Which ops cannot run before some cross-entropy's loss is known.
std::vector<bool> waiting_for_losses(const Program& program, const Flow& flow) {
  std::vector<bool> waits(program.ops.size());
  const Dependencies before = dependencies(program, flow);
  for (OpId id = 0; id < std::ssize(program.ops); ++id) {
    const Op& op = program.ops[id];
    waits[id] = waits[id] || std::ranges::any_of(before[id], [&](OpId i) { return waits[i]; });
    if (!op.is("cross_entropy")) continue;
    const ValueId loss = op.outputs[0].value;
    for (const OpId reader : flow.readers[loss]) waits[reader] = true;
    if (flow.overwriter[loss] != kNone) waits[flow.overwriter[loss]] = true;
  }
  return waits;
}

bool will_be_tiled(const Program& program, const Variant& variant, const Loss& loss) {
  const Layout& logits = *loss.logits.out.layout;
  const int64_t rows = logits.shape[0];
  const int64_t classes = logits.shape[1];
  if (logits.nbytes() < variant.options.thresholds.logits_bytes) return false;
  // Sorting needs the head's input whole, which is no gain if that is nearly as large.
  const int64_t input_bytes = loss.logits.a.layout->nbytes();
  if (variant.large_bytes > 0 &&
      input_bytes > std::max(variant.large_bytes, logits.nbytes() / 16)) {
    return false;
  }
  const Use& weight = loss.logits.b;
  const bool on_disk =
      program.values[weight.value].backing != kNone && program.in_arena(weight.value);
  return rows_behind_gate(variant, rows, logits.nbytes() / rows) < rows ||
         (on_disk && rows_on_disk(variant, classes, weight.layout->shape[0]) < classes);
}

class Sorter {
 public:
  // With `is_late`, what flows into backward depends on the loss itself.
  Sorter(Program& program, const Loss& loss, bool is_late)
      : program_(program),
        loss_(loss),
        build_(program, ops_),
        entropy_(model(loss.entropy)),
        reduction_(std::get<int64_t>(entropy_.attr("reduction"))),
        per_row_{kReduceNone, entropy_.attr("ignore_index"), entropy_.attr("label_smoothing")},
        wide_(entropy_.outputs[0].layout->dtype),
        scales_later_(is_late && reduction_ != kReduceNone) {}

  std::vector<Op> forward() {
    build_.stand_for(entropy_);
    const Use& target = entropy_.input("target");
    const Dims& shape = loss_.logits.out.layout->shape;
    const std::vector<Use> sorted = build_.emit_all(
        "counted_first", {target, entropy_.input("weight")}, {shape[1], per_row_[1], wide_});
    order_ = sorted[0];
    count_ = sorted[1];
    divisor_ = sorted[2];
    targets_ = selected(target);
    const Op head = model(loss_.head);
    build_.stand_for(head);
    x_ = selected(loss_.logits.a);
    logits_ = through(loss_.forward_links, gated({x_, loss_.logits.b, loss_.logits.bias}, 0,
                                                 loss_.logits.out.layout->dtype));
    build_.stand_for(entropy_);
    const std::vector<Use> made =
        build_.emit_all("cross_entropy", {logits_, targets_, entropy_.input("weight")}, per_row_);
    lse_ = made[1];
    Use losses = unsorted(made[0]);
    if (reduction_ != kReduceNone) losses = build_.emit("sum", {losses}, {Dims{0}, false});
    if (reduction_ == kReduceMean) losses = build_.emit("div", {losses, divisor_});
    build_.copy(losses, {entropy_.outputs[0]});
    return std::exchange(ops_, {});
  }

  std::vector<Op> backward() {
    const Op op = model(loss_.backward);
    build_.stand_for(op);
    const Use& grad = op.input("grad");
    const Use gradient = through(
        loss_.backward_links,
        build_.emit("cross_entropy_backward",
                    {seeds(grad), logits_, targets_, entropy_.input("weight"), lse_}, per_row_));
    const auto& [dx, dweight, dbias] =
        std::tie(loss_.input_gradient, loss_.weight_gradient, loss_.bias_gradient);
    Use x_total;
    Use weight_total;
    Use bias_total;
    if (dx) {
      const Product product{gradient, build_.transposed(loss_.logits.b)};
      x_total = unsorted(gated(product, 0, dx.out.layout->dtype));
    }
    if (dbias) bias_total = build_.emit("column_sum", {gradient});
    if (dweight) {
      const Use addend = scales_later_ ? Use{} : dweight.addend;
      const Product product = loss_.classes_first
                                  ? Product{build_.transposed(gradient), x_, {}, addend}
                                  : Product{build_.transposed(x_), gradient, {}, addend};
      weight_total = gated(product, 1, dweight.out.layout->dtype,
                           scales_later_ ? Target{} : Target{dweight.out});
    }
    deliver(x_total, dx, grad);
    if (scales_later_) deliver(weight_total, dweight, grad);
    deliver(bias_total, dbias, grad);
    return std::exchange(ops_, {});
  }

 private:
  Op model(OpId id) const {
    Op op = program_.ops[id];
    op.in_loss = true;
    return op;
  }
  Use selected(const Use& x) { return build_.emit("index_select", {x, order_}, {int64_t{0}}); }
  Use unsorted(const Use& x) {
    const Use zeros = build_.emit("full", {}, {x.layout->shape, Scalar(0), x.layout->dtype});
    return build_.emit("index_add", {zeros, order_, x}, {int64_t{0}, Scalar(1)});
  }

  // The rows are dimension `dim` of the product's first operand.
  Use gated(const Product& product, int64_t dim, DType dtype, const Target& target = {}) {
    const size_t first = ops_.size();
    const Use result = build_.product(product, dtype, target);
    for (Op& op : std::span(ops_).subspan(first)) {
      if (op.is("copy")) continue;
      op.gate = {.count = count_.value, .dim = dim};
      link(program_, op);
    }
    return result;
  }

  Use through(const std::vector<OpId>& links, Use logits) {
    for (const OpId id : links) {
      Op link = model(id);
      for (Use& input : link.inputs) input = input.layout->ndim() > 0 ? logits : input;
      logits = build_.fresh(contiguous_layout(logits.layout->shape, link.outputs[0].layout->dtype));
      link.outputs = {logits};
      link.results = {{logits.value}};
      build_.add(std::move(link));
    }
    return logits;
  }

  // The gradient of each sorted row's loss.
  Use seeds(const Use& grad) {
    if (reduction_ == kReduceNone) return selected(grad);
    Use seed = scales_later_ ? build_.emit("full", {}, {Dims{}, Scalar(1), wide_}) : grad;
    // Divide by the weight of the whole batch: a tile's own would weight tiles unequally.
    if (reduction_ == kReduceMean) seed = build_.emit("div", {seed, divisor_});
    return build_.with(seed, order_.layout->shape, {0});
  }

  void deliver(Use gradient, const LogitsReader& wanted, const Use& scale) {
    if (!wanted) return;
    if (scales_later_) gradient = build_.emit("mul", {gradient, scale});
    if (wanted.addend) gradient = build_.emit("add", {gradient, wanted.addend}, {Scalar(1)});
    build_.copy(gradient, {wanted.out});
  }

  Program& program_;
  const Loss& loss_;
  std::vector<Op> ops_;
  Builder build_;
  Op entropy_;
  int64_t reduction_;
  Attrs per_row_;  // Of a cross-entropy that gives each row's loss.
  DType wide_;     // Of losses.
  // Backward runs with a gradient of one, so that it can share forward's tiles, and its results
  // are scaled afterwards.
  bool scales_later_;
  Use order_, count_, divisor_, targets_, x_, logits_, lse_;
};

}  // namespace

void sort_loss_rows(Program& program, const Variant& variant) {
  if (!variant.options.is_on("tile")) return;
  const Flow flow(program);
  std::vector<bool> waits;
  std::optional<Program> sorted;
  Replacements replacements(program.ops.size());
  for (OpId id = 0; id < std::ssize(program.ops); ++id) {
    if (!program.ops[id].is("cross_entropy")) continue;
    const std::optional<Loss> loss = match_loss(program, flow, id);
    if (!loss || !will_be_tiled(program, variant, *loss)) continue;
    if (!sorted) {
      sorted = program;
      waits = waiting_for_losses(program, flow);
    }
    std::vector<OpId> replaced{loss->backward, loss->input_gradient.op, loss->weight_gradient.op};
    std::erase(replaced, kNone);
    Sorter sorter(*sorted, *loss,
                  std::ranges::any_of(replaced, [&](OpId op) { return waits[op]; }));
    replaced.insert(replaced.end(), {loss->head, loss->bias_gradient.op});
    std::ranges::copy(loss->forward_links, std::back_inserter(replaced));
    std::ranges::copy(loss->backward_links, std::back_inserter(replaced));
    std::erase(replaced, kNone);
    for (const OpId op : replaced) replacements[op].emplace();
    replacements[id] = sorter.forward();
    if (loss->backward != kNone) replacements[std::ranges::max(replaced)] = sorter.backward();
  }
  if (!sorted) return;
  replace_ops(*sorted, std::move(replacements));
  if (sort_topologically(*sorted)) program = std::move(*sorted);
}

}  // namespace wherry::plan
