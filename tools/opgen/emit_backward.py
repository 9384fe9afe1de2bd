"""Emits the function that evaluates an op's gradient formulas."""

from opgen import formula
from opgen.cpp import attr_bindings, located, mask
from opgen.model import Code, Gradient, Op


def _layouts(op: Op) -> dict[str, str]:
    inputs = {
        t.name: "pass_.list_layouts()" if t.is_list else f"pass_.input_layout({i})"
        for i, t in enumerate(op.tensors)
    }
    outputs = {name: f"pass_.output_layout({i})" for i, name in enumerate(op.outputs)}
    return {**inputs, **outputs, "grad": "grad_layout_", "total": "total.layout()"}


def _step(op: Op, gradient: Gradient, later: list[Gradient]) -> str:
    names = op.tensor_names
    mentions = formula.data_mentions(gradient.formula.text)

    def data(name: str) -> str:
        if mentions[name] > 1 or any(t.is_list and t.name == name for t in op.tensors):
            return name
        readers = [
            g for g in later if name != "total" and name in formula.data_mentions(g.formula.text)
        ]
        return f"pass_.hand_over({name}, {mask((t for g in readers for t in g.targets), names)})"

    text = formula.rewrite(
        gradient.formula.text, _layouts(op), data, lambda n: f"pass_.wants({mask([n], names)})"
    )
    positions = [names.index(target) for target in gradient.targets]
    body = f"    Tensor total = pass_.take_total({positions[0]});\n" if "total" in mentions else ""
    body += f"    auto result_ = {located(op, Code(text, gradient.formula.line))};\n"
    for i, position in enumerate(positions):
        result = f"std::get<{i}>(result_)" if len(positions) > 1 else "result_"
        body += f"    pass_.give({position}, std::move({result}));\n"
    return f"  if (pass_.wants({mask(gradient.targets, names)})) {{\n{body}  }}\n"


def backward_function(op: Op) -> str:
    if not op.gradients:
        return ""
    read = set().union(*(gradient.data for gradient in op.gradients))
    body = "  Tensor grad = pass_.take_grad();\n"
    body += "  [[maybe_unused]] const Layout grad_layout_ = grad.layout();\n"
    body += attr_bindings(op, "pass_.attrs()")
    for i, tensor in enumerate(op.tensors):
        if tensor.name in read:
            saved = "saved_list()" if tensor.is_list else f"saved_input({i})"
            body += f"  auto {tensor.name} = pass_.{saved};\n"
    for i, name in enumerate(op.outputs):
        if name in read:
            body += f"  Tensor {name} = pass_.saved_output({i});\n"
    for i, gradient in enumerate(op.gradients):
        body += _step(op, gradient, op.gradients[i + 1 :])
    return f"void backward_of_{op.name}(autograd::Backward& pass_) {{\n{body}}}\n"
