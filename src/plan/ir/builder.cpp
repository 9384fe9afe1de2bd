#include "plan/ir/builder.h"

#include "plan/ir/cost.h"
#include "schema/rules/row.h"

namespace wherry::plan {

Use Views::with(const Use& use, const Dims& shape, const Dims& strides, int64_t skipped) const {
  Layout layout = *use.layout;
  layout.shape = shape;
  layout.strides = strides;
  layout.offset += skipped;
  return {use.value, program_.pooled(layout)};
}

Use Views::sliced(const Use& use, int64_t dim, int64_t first, int64_t count) const {
  if (!use) return use;
  const Layout& layout = *use.layout;
  return with(use, layout.shape.with(dim, count), layout.strides, first * layout.strides[dim]);
}

Use Views::transposed(const Use& use) const {
  if (!use) return use;
  const Layout& x = *use.layout;
  return with(use, {x.shape[1], x.shape[0]}, {x.strides[1], x.strides[0]});
}

Use Views::folded(const Use& use) const {
  const Layout& x = *use.layout;
  const std::optional<int64_t> stride = use && x.ndim() > 0 ? rules::row_stride(x) : std::nullopt;
  if (!stride) return {};
  return with(use, {x.shape.without(-1).product(), x.shape[-1]}, {*stride, x.strides[-1]});
}

Use Views::flat(const Use& use, int64_t first, int64_t count) const {
  return with(use, {count}, {1}, use.value == kNone ? 0 : first);
}

std::optional<Product> Views::as_product(const Op& op) const {
  const bool linear = op.is("linear");
  if (!(linear || op.is("matmul") || op.is("matmul_as")) || !is_floating(op.dtype)) return {};
  const Layout& right = *op.inputs[1].layout;
  const Layout& out = *op.outputs[0].layout;
  if (out.numel() == 0 || right.numel() != right.shape[-1] * right.shape[-2]) return {};
  Product p{folded(op.inputs[0]), folded(op.inputs[1]), {}, {}, folded(op.outputs[0])};
  if (const Use& addend = op.input("addend")) {
    Dims strides = Dims::filled(out.ndim(), 0);
    for (int64_t dim = -addend.layout->ndim(); dim < 0; ++dim) {
      if (addend.layout->shape[dim] > 1) strides[dim] = addend.layout->strides[dim];
    }
    p.addend = folded(with(addend, out.shape, strides));
    if (!p.addend) return {};
  }
  if (!p.a || !p.b || !p.out || p.a.layout->numel() == 0) return {};
  if (linear) {
    p.b = transposed(p.b);
    p.bias = op.input("bias");
  }
  if (!p.out.layout->is_contiguous()) {
    if (p.bias || p.a.layout->dtype != p.b.layout->dtype) return {};
    p = {transposed(p.b), transposed(p.a), {}, transposed(p.addend), transposed(p.out)};
  }
  if (p.addend && !p.bias && p.addend.layout->strides[0] == 0) {
    const Layout& row = *p.addend.layout;
    p.bias = with(std::exchange(p.addend, {}), {row.shape[1]}, {row.strides[1]});
  }
  if (!p.out.layout->is_contiguous()) return {};
  return p;
}

bool same_operand(const Use& a, const Use& b) {
  if (!a || !b) return !a && !b;
  return a.value == b.value && a.layout->dtype == b.layout->dtype &&
         same_elements(*a.layout, *b.layout);
}

void replace_ops(Program& program, Replacements replacements) {
  std::vector<Op> ops;
  ops.reserve(program.ops.size());
  for (size_t id = 0; id < replacements.size(); ++id) {
    if (replacements[id]) {
      std::ranges::move(*replacements[id], std::back_inserter(ops));
    } else {
      ops.push_back(std::move(program.ops[id]));
    }
  }
  program.ops = std::move(ops);
}

Use Builder::fresh(const Layout& layout) {
  const Layout* pooled = program_.pooled(layout);
  const Role role = model_->origin.phase == Phase::Backward ? Role::Gradient : Role::Activation;
  return {program_.add({.bytes = layout.nbytes(), .layout = pooled, .identity = {.role = role}}),
          pooled};
}

void Builder::inherit_scalars(Op& op) const {
  const auto name_at = [](const Schema& schema, size_t position) {
    for (const Argument& argument : schema.arguments) {
      if (!argument.is_tensor() && position-- == 0) return argument.name;
    }
    return std::string_view();
  };
  for (AttrSource source : model_->attr_sources) {
    const std::string_view name = name_at(*model_->schema, source.position);
    for (source.position = 0; source.position < op.attrs->size(); ++source.position) {
      if (name_at(*op.schema, source.position) == name) op.attr_sources.push_back(source);
    }
  }
}

void Builder::infer(Op& op) {
  const Schema& schema = *op.schema;
  for (size_t i = 0; i < op.inputs.size() && schema.accepts != nullptr; ++i) {
    const Layout& layout = *op.inputs[i].layout;
    const int argument = schema.argument_at(i, op.inputs.size());
    if (!layout || layout.is_contiguous() || schema.accepts(argument, {layout})) continue;
    // In the same order if that will do, since the order of channels can be a format.
    Layout dense = strided_layout(layout.shape, dense_strides_like(layout.shape, layout.strides),
                                  layout.dtype);
    if (!schema.accepts(argument, {dense})) dense.strides = contiguous_strides(dense.shape);
    const Use packed = fresh(dense);
    copy(std::exchange(op.inputs[i], packed), {packed});
  }
  std::vector<View> outputs(schema.outputs.size());
  op.dtype = schema.infer(views_of(op.inputs), *op.attrs, outputs);
  op.outputs.clear();
  for (const View& output : outputs) op.outputs.push_back({kNone, program_.pooled(output)});
}

Op Builder::inferred(std::string_view name, std::vector<Use> inputs, Attrs attrs) {
  Op op;
  op.schema = &schema_named(name);
  op.inputs = std::move(inputs);
  op.attrs = std::make_shared<const Attrs>(std::move(attrs));
  op.node = model_->node;
  op.origin = model_->origin;
  op.in_loss = model_->in_loss;
  op.replayed = model_->replayed;
  op.iteration = model_->iteration;
  op.after = model_->after;
  inherit_scalars(op);
  infer(op);
  return op;
}

void Builder::add(Op op) {
  link(program_, op);
  measure(op, program_.threads);
  ops_.push_back(std::move(op));
}

std::vector<Use> Builder::emit_all(std::string_view name, std::vector<Use> inputs, Attrs attrs) {
  Op op = inferred(name, std::move(inputs), std::move(attrs));
  for (Use& output : op.outputs) {
    output = fresh(*output.layout);
    op.results.push_back({output.value});
  }
  std::vector<Use> outputs = op.outputs;
  add(std::move(op));
  return outputs;
}

Use Builder::emit(std::string_view name, std::vector<Use> inputs, Attrs attrs,
                  const Target& target) {
  Op op = inferred(name, std::move(inputs), std::move(attrs));
  const Layout& result = *op.outputs[0].layout;
  const Layout& wanted = *target.use.layout;
  const bool direct = target.use && result.dtype == wanted.dtype &&
                      (op.schema->elementwise || indexed_alike(result, wanted));
  const Use output = op.outputs[0] = direct ? target.use : fresh(result);
  op.results = {{output.value, direct ? target.prior : kNone}};
  add(std::move(op));
  if (target.use && !direct) copy(output, target);
  return target.use ? target.use : output;
}

void Builder::copy(const Use& from, const Target& target) {
  emit("copy", {{kNone, target.use.layout}, from}, {}, target);
}

Use Builder::product(const Product& operands, DType dtype, const Target& target) {
  const auto& [a, b, bias, addend, out] = operands;
  if (bias && (addend || dtype == a.layout->dtype)) {
    return emit("linear", {a, transposed(b), bias, addend}, {}, target);
  }
  return emit("matmul_as", {a, b, addend ? addend : bias}, {dtype}, target);
}

}  // namespace wherry::plan
