#include "plan/rewrite/linear.h"

namespace wherry::plan {
namespace {

std::optional<Linear> operands_of(const Views& views, const Op& op) {
  if (const std::optional<Product> product = views.as_product(op)) {
    return Linear{.x = product->a,
                  .weight = views.transposed(product->b),
                  .bias = product->bias,
                  .addend = product->addend,
                  .out = product->out};
  }
  const bool fused = op.is("fused_linear");
  const bool transposed = op.is("quantized_matmul");
  if (!fused && !transposed && !op.is("quantized_linear")) return {};
  Linear linear{.x = views.folded(op.inputs[0]),
                .weight = op.inputs[1],
                .bias = transposed ? Use() : op.input("bias"),
                .addend = views.folded(op.input("addend")),
                .out = views.folded(op.outputs[0]),
                .type = std::get<int64_t>(op.attr("type")),
                .transposed = fused ? std::get<bool>(op.attr("transposed")) : transposed};
  if (fused) {
    linear.thin_x = views.folded(op.input("thin_x"));
    linear.thin_weight = op.input("thin_weight");
    linear.packed_x = views.folded(op.input("packed_x"));
  }
  return linear;
}

}  // namespace

std::optional<Linear> as_linear(const Program& program, const Op& op,
                                const Thresholds& thresholds) {
  if (op.gate.count != kNone || op.flops == 0 || op.outputs[0].layout->dtype != DType::Float32) {
    return {};
  }
  const std::optional<Linear> linear = operands_of(Views(program), op);
  if (!linear || linear->x.layout->dtype != DType::Float32) return {};
  const int64_t bytes = std::max(linear->x.layout->nbytes(), linear->out.layout->nbytes());
  return 4 * bytes < thresholds.redo_bytes ? std::nullopt : linear;
}

void emit_linear(Builder& builder, const Linear& linear, const Op& replaced) {
  const auto& [x, weight, bias, addend, thin_x, thin_weight, packed_x, out, type, transposed] =
      linear;
  const Target target{out, replaced.results[0].prior};
  if (type == 0 && !thin_x && !packed_x) {
    builder.emit("linear", {x, weight, bias, addend}, {}, target);
  } else {
    builder.emit("fused_linear", {x, weight, bias, addend, thin_x, thin_weight, packed_x},
                 {type, transposed}, target);
  }
}

}  // namespace wherry::plan
