// Ops that need all of some dimension, written as others that can be cut along it. These are
// slower than the op itself, so the tiler asks for one only where the op stops a cut.
#include <map>

#include "plan/ir/builder.h"
#include "plan/rewrite/rewrite.h"
#include "schema/rules/loss.h"
#include "schema/rules/tiled.h"

namespace wherry::plan {
namespace {

using rules::kReduceMean;
using rules::kReduceNone;

class Decomposer : Builder {
 public:
  Decomposer(Program& program, const Op& op, std::vector<Op>& ops)
      : Builder(program, ops), program_(program), op_(op) {
    stand_for(op);
  }

  void cross_entropy() {
    const Use& logits = op_.input("logits");
    const Use& target = op_.input("target");
    const Use& weight = op_.input("weight");
    const DType dtype = op_.outputs[0].layout->dtype;
    const Attr& ignored = op_.attr("ignore_index");
    const Attr& smoothing = op_.attr("label_smoothing");
    if (reduction() == kReduceNone) {
      const Use sums = emit("cross_entropy_part", {logits, target, weight, {}},
                            {int64_t{0}, ignored, smoothing});
      give(0, emit("cross_entropy_of_parts", {sums, target, weight},
                   {logits.layout->shape[1], ignored, smoothing, dtype}));
      return give(1, with(sums, target.layout->shape, {rules::kSumsPerRow}));
    }
    const Use total_weight = divisor();
    const std::vector<Use> rows =
        emit_all("cross_entropy", {logits, target, weight}, {kReduceNone, ignored, smoothing});
    give(1, rows[1]);
    const Use total = emit("sum", {rows[0]}, {Dims{0}, false});
    give(0, total_weight ? emit("div", {total, total_weight}) : total);
  }

  void cross_entropy_backward() {
    std::vector<Use> inputs = op_.inputs;
    const Dims& shape = op_.input("logits").layout->shape;
    const Attr& ignored = op_.attr("ignore_index");
    const Attr& smoothing = op_.attr("label_smoothing");
    if (reduction() == kReduceNone) {
      const Use sums = fresh(contiguous_layout({shape[0], rules::kSumsPerRow}, DType::Float64));
      copy(with(op_.input("lse"), {shape[0], 1}, {1, 1}), {sums});
      inputs[op_.input_position("lse")] = sums;
      return finish("cross_entropy_part_backward", inputs,
                    {int64_t{0}, shape[1], ignored, smoothing});
    }
    if (const Use total_weight = divisor()) inputs[0] = emit("div", {inputs[0], total_weight});
    inputs[0] = with(inputs[0], {shape[0]}, {0});
    finish("cross_entropy_backward", inputs, {kReduceNone, ignored, smoothing});
  }

  void log_softmax() {
    const Use x = widened(op_.input("x"));
    finish("sub", {x, log_total(x)}, {Scalar(1)});
  }
  void softmax() {
    const Use x = widened(op_.input("x"));
    finish("exp", {minus(x, log_total(x))});
  }

  void log_softmax_backward() {
    const Use total = reduced("sum", widened(op_.input("dy")), {dim()});
    finish("addcmul", {op_.input("dy"), emit("exp", {widened(op_.input("result"))}), total},
           {Scalar(-1)});
  }

  void softmax_backward() {
    const Use dy = widened(op_.input("dy"));
    const Use total = reduced("sum", emit("mul", {dy, op_.input("result")}), {dim()});
    finish("mul", {minus(dy, total), op_.input("result")});
  }

  void batch_norm() {
    const Use& x = op_.input("x");
    const Dims others = all_but_channels();
    const int64_t channels = x.layout->shape[1];
    const int64_t count = x.layout->numel() / channels;
    Use mean;
    Use variance;
    if (count > x.layout->shape[0]) {
      // From each sample's own statistics, so that one pass over the batch gives both.
      const Use means = reduced("mean", x, others.from(1));
      const Use within = emit("var", {x}, {others.from(1), 0.0, true});
      mean = reduced("mean", means, {0});
      variance = plus(reduced("mean", within, {0}), emit("var", {means}, {Dims{0}, 0.0, true}));
    } else {
      mean = reduced("mean", x, others);
      const Use centred = minus(x, mean);
      variance = reduced("mean", emit("mul", {centred, centred}), others);
    }
    // Only this op can see eps. Two samples with that variance make it give rstd.
    const Use deviation = with(emit("sqrt", {variance}), {1, channels}, {channels, 1});
    const Use pair = emit("cat", {deviation, emit("neg", {deviation})}, {int64_t{0}});
    const Use rstd = emit_all("batch_norm", {pair, {}, {}}, {op_.attr("eps")})[2];
    give(1, flat(mean, 0, channels));
    give(2, rstd);
    const double unbiased = static_cast<double>(count) / static_cast<double>(count - 1);
    give(3, emit("mul", {flat(variance, 0, channels), number(unbiased)}));
    const Use scale = scaled_by_weight(rstd);
    if (!op_.input("bias")) return finish("mul", {minus(x, mean), scale});
    finish("addcmul", {per_channel(op_.input("bias")), minus(x, mean), scale}, {Scalar(1)});
  }

  void batch_norm_backward() {
    const Use& grad = op_.input("grad");
    const Use& x = op_.input("x");
    const int64_t channels = x.layout->shape[1];
    const Use rstd = per_channel(op_.input("rstd"));
    const auto centred = [&] { return minus(x, per_channel(op_.input("mean"))); };
    const Use dbias = reduced("sum", grad, all_but_channels());
    const Use dweight =
        emit("mul", {reduced("sum", emit("mul", {centred(), grad}), all_but_channels()), rstd});
    give(1, flat(dweight, 0, channels));
    give(2, flat(dbias, 0, channels));
    if (!op_.outputs[0]) return;
    const Use share =
        number(static_cast<double>(channels) / static_cast<double>(x.layout->numel()));
    const Use slope = emit("mul", {emit("mul", {dweight, rstd}), share});
    const Use explained =
        emit("addcmul", {emit("mul", {dbias, share}), centred(), slope}, {Scalar(1)});
    finish("mul", {minus(grad, explained), scaled_by_weight(op_.input("rstd"))});
  }

  void embedding() {
    const Use& table = op_.input("weight");
    finish("embedding_part", {table, op_.input("ids"), {}},
           {int64_t{0}, table.layout->shape[0], op_.attr("dtype")});
  }

  void embedding_backward() {
    finish("embedding_part_backward", op_.inputs, {int64_t{0}, op_.attr("padding_idx")});
  }

  // x[i, j] is a lookup in a table that has a row for each pair.
  void index_get() {
    const std::span<const Use> indices = std::span(op_.inputs).subspan(1);
    const Use table = as_table(op_.inputs[0], indices.size());
    const Use found = emit("embedding_part", {table, rows_at(indices), {}},
                           {int64_t{0}, table.layout->shape[0], table.layout->dtype});
    give(0, reshaped(found, op_.outputs[0].layout->shape));
  }

  void index_put() {
    const std::span<const Use> indices = std::span(op_.inputs).subspan(1, op_.inputs.size() - 2);
    const Use table = as_table(op_.inputs[0], indices.size());
    const Use rows = rows_at(indices);
    const Dims shape = rows.layout->shape + op_.inputs[0].layout->shape.from(std::ssize(indices));
    const Use values = fresh(contiguous_layout(shape, table.layout->dtype));
    copy(op_.inputs.back(), {values});
    emit("embedding_part_backward",
         {table, reshaped(values, rows.layout->shape + Dims{table.layout->shape[1]}), rows},
         {int64_t{0}, int64_t{-1}},
         {as_table(op_.outputs[0], indices.size()), op_.results[0].prior});
  }

  void cat() {
    const Use& out = op_.outputs[0];
    ValueId latest = kNone;
    int64_t first = 0;
    for (const Use& input : op_.inputs) {
      const int64_t count = input.layout->shape[dim()];
      const bool is_last = &input == &op_.inputs.back();
      const ValueId draft = is_last ? out.value : program_.add(Value(program_.values[out.value]));
      copy(input, {sliced({draft, out.layout}, dim(), first, count), std::exchange(latest, draft)});
      first += count;
    }
  }

 private:
  int64_t reduction() const { return std::get<int64_t>(op_.attr("reduction")); }
  int64_t dim() const { return std::get<int64_t>(op_.attr("dim")); }

  Target target_of(size_t output) const {
    const Use& use = op_.outputs[output];
    return {use, op_.results[op_.result_position(use.value)].prior};
  }
  void give(size_t output, const Use& from) {
    if (op_.outputs[output]) copy(from, target_of(output));
  }
  void finish(std::string_view name, std::vector<Use> inputs, Attrs attrs = {}) {
    emit(name, std::move(inputs), std::move(attrs), target_of(0));
  }

  Use number(double value) { return emit("full", {}, {Dims{}, Scalar(value), op_.dtype}); }
  Use plus(const Use& a, const Use& b) { return emit("add", {a, b}, {Scalar(1)}); }
  Use minus(const Use& a, const Use& b) { return emit("sub", {a, b}, {Scalar(1)}); }
  Use reduced(std::string_view name, const Use& x, const Dims& dims) {
    return emit(name, {x}, {dims, true});
  }
  Use reshaped(const Use& x, const Dims& shape) const {
    return with(x, shape, contiguous_strides(shape));
  }
  Use widened(const Use& x) {
    const DType wide = rules::accumulator(x.layout->dtype);
    return wide == x.layout->dtype ? x : emit("cast", {x}, {wide});
  }

  // What a mean is divided by; absent for a sum.
  Use divisor() {
    if (reduction() != kReduceMean) return {};
    return emit_all("counted_first", {op_.input("target"), op_.input("weight")},
                    {op_.input("logits").layout->shape[1], op_.attr("ignore_index"),
                     rules::accumulator(op_.dtype)})[2];
  }

  Use log_total(const Use& x) { return reduced("logsumexp", x, {dim()}); }

  Dims all_but_channels() const {
    Dims dims{0};
    for (int64_t dim = 2; dim < op_.input("x").layout->ndim(); ++dim) dims.push_back(dim);
    return dims;
  }
  Use per_channel(const Use& vector) const {
    const int64_t ndim = op_.input("x").layout->ndim();
    return reshaped(vector, Dims::filled(ndim, 1).with(1, vector.layout->numel()));
  }
  Use scaled_by_weight(const Use& rstd) {
    return per_channel(op_.input("weight") ? emit("mul", {rstd, op_.input("weight")}) : rstd);
  }

  Use as_table(const Use& x, size_t indexed) const {
    const Dims& shape = x.layout->shape;
    const auto count = static_cast<int64_t>(indexed);
    return reshaped(x, {shape.first(count).product(), shape.from(count).product()});
  }

  // Looking each index up in a list of offsets checks it, and wraps it, as the op would.
  Use rows_at(std::span<const Use> indices) {
    const Dims sizes = op_.inputs[0].layout->shape.first(std::ssize(indices));
    const Dims strides = contiguous_strides(sizes);
    Use rows;
    for (int64_t i = 0; i < sizes.size(); ++i) {
      const Use offsets =
          emit("arange", {}, {sizes[i], Scalar(0), Scalar(strides[i]), DType::Int64});
      const Use found = emit("index_get", {offsets, indices[i]}, {int64_t{0}});
      rows = rows ? plus(rows, found) : found;
    }
    return rows;
  }

  Program& program_;
  const Op& op_;
};

bool always(const Program& /*program*/, const Op& /*op*/) { return true; }

bool indexes_a_table(const Program& /*program*/, const Op& op) {
  const Layout& x = *op.inputs[0].layout;
  const bool adds = !op.is("index_put") || std::get<bool>(op.attr("accumulate"));
  return adds && std::get<int64_t>(op.attr("dim")) == 0 && is_floating(x.dtype) &&
         x.is_contiguous() && op.outputs[0].layout->is_contiguous();
}

bool joins_alike_tensors(const Program& program, const Op& op) {
  const Use& out = op.outputs[0];
  return program.values[out.value].backing == kNone && program.covers(out) &&
         std::ranges::all_of(op.inputs, [](const Use& use) { return use.layout->numel() > 0; });
}

// The pair that stands for a batch is not decomposed in turn.
bool has_a_batch(const Program& /*program*/, const Op& op) {
  return op.input("x").layout->shape[0] > 2;
}

struct Decomposition {
  void (Decomposer::*run)();
  bool (*applies)(const Program&, const Op&) = always;
};

const std::map<std::string_view, Decomposition>& decompositions() {
  static const std::map<std::string_view, Decomposition> table{
      {"batch_norm", {&Decomposer::batch_norm, has_a_batch}},
      {"batch_norm_backward", {&Decomposer::batch_norm_backward}},
      {"cat", {&Decomposer::cat, joins_alike_tensors}},
      {"cross_entropy", {&Decomposer::cross_entropy}},
      {"cross_entropy_backward", {&Decomposer::cross_entropy_backward}},
      {"embedding", {&Decomposer::embedding}},
      {"embedding_backward", {&Decomposer::embedding_backward}},
      {"index_get", {&Decomposer::index_get, indexes_a_table}},
      {"index_put", {&Decomposer::index_put, indexes_a_table}},
      {"log_softmax", {&Decomposer::log_softmax}},
      {"log_softmax_backward", {&Decomposer::log_softmax_backward}},
      {"softmax", {&Decomposer::softmax}},
      {"softmax_backward", {&Decomposer::softmax_backward}},
  };
  return table;
}

}  // namespace

bool can_decompose(const Program& program, const Op& op) {
  const auto found = decompositions().find(op.schema->name);
  const auto is_empty = [](const Use& use) { return use && use.layout->numel() == 0; };
  const auto outputs = std::ranges::count_if(op.outputs, [](auto& u) { return u.value != kNone; });
  return found != decompositions().end() && outputs == std::ssize(op.results) &&
         std::ranges::none_of(op.inputs, is_empty) && found->second.applies(program, op);
}

void decompose(Program& program, const std::vector<OpId>& ops) {
  Replacements replacements(program.ops.size());
  for (const OpId id : ops) {
    if (replacements[id]) continue;
    const Op& op = program.ops[id];
    Decomposer decomposer(program, op, replacements[id].emplace());
    (decomposer.*decompositions().at(op.schema->name).run)();
  }
  replace_ops(program, std::move(replacements));
  remove_dead_ops(program);
}

}  // namespace wherry::plan
