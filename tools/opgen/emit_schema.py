"""Emits an op's inference, the thunks that reach its kernel, and its row of the table."""

import json

from opgen.cpp import attr_bindings, braced, located, mask
from opgen.model import TYPES, Argument, Code, Op

_DTYPE_RULES = ("promote", "promote_float", "same", "same_float")


def _input_bindings(op: Op, inputs: str) -> str:
    lines, after_list = [], False
    count = len(op.tensors)
    for i, tensor in enumerate(op.tensors):
        if tensor.is_list:
            value, after_list = f"{inputs}.subspan({i}, {inputs}.size() - {count - 1})", True
        else:
            value = f"{inputs}[{inputs}.size() - {count - i}]" if after_list else f"{inputs}[{i}]"
        lines.append(f"  [[maybe_unused]] const auto& {tensor.name} = {value};\n")
    return "".join(lines)


def _operand_bindings(op: Op) -> str:
    outputs = "".join(
        f"  [[maybe_unused]] const View& {name} = operands_.outputs[{i}];\n"
        for i, name in enumerate(op.outputs)
    )
    return _input_bindings(op, "operands_.inputs") + attr_bindings(op, "operands_.attrs") + outputs


def _working_dtype(op: Op) -> str:
    if op.dtypes is None:
        given = [a.name for a in op.attrs if a.type == "DType"]
        return given[0] if given else "first_dtype(inputs_)"
    if op.dtypes.text in _DTYPE_RULES:
        return f"rules::{op.dtypes.text}({braced(op.tensor_names)})"
    return located(op, op.dtypes)


def _output_layout(op: Op, index: int, name: str) -> str:
    def given(key: str, default: str) -> str:
        code: Code | None = op.per_output[key].get(name)
        return located(op, code) if code else default

    tensors = braced(op.tensor_names)
    like = f"strides_like(out_shape, {tensors})"
    strides = like if "elementwise" in op.flags else "contiguous_strides(out_shape)"
    return (
        f"  if ({given('present', 'true')}) {{\n"
        f"    const Dims out_shape = {given('shape', f'broadcast_all({tensors})')};\n"
        f"    outputs_[{index}] = {{strided_layout(out_shape, {given('strides', strides)}, "
        f"{given('out_dtype', 'dtype_')})}};\n  }}\n"
    )


def _inference(op: Op) -> str:
    body = _input_bindings(op, "inputs_") + attr_bindings(op, "attrs_")
    body += f"  const DType dtype_ = {_working_dtype(op)};\n"
    if all(argument.name != "dtype" for argument in op.arguments):
        body += "  [[maybe_unused]] const DType dtype = dtype_;\n"
    body += "".join(f"{located(op, statement)};\n" for statement in op.infer)
    if op.layout:
        body += f"  outputs_[0] = {{{located(op, op.layout)}}};\n"
    else:
        body += "".join(_output_layout(op, i, name) for i, name in enumerate(op.outputs))
    return (
        f"DType infer_{op.name}([[maybe_unused]] std::span<const View> inputs_, "
        "[[maybe_unused]] std::span<const Attr> attrs_, std::span<View> outputs_) {\n"
        f"{body}  return dtype_;\n}}\n"
    )


def _accepts(op: Op) -> str:
    cases = "".join(
        f"  if (argument_ == {op.tensor_names.index(name)}) {{ const View& {name} = layout_; "
        f"return {located(op, condition)}; }}\n"
        for name, condition in op.accepts.items()
    )
    return f"bool accepts_{op.name}(int argument_, const View& layout_) {{\n{cases}return true;}}\n"


def _thunk(op: Op, role: str, result: str, function: str) -> str:
    passed = ", ".join(["ctx", *(a.name for a in op.arguments), *op.outputs])
    return (
        f"{result} {role}_{op.name}(const Context& ctx, const Operands& operands_) {{\n"
        f"{_operand_bindings(op)}  return kernels::{function}({passed});\n}}\n"
    )


def schema_functions(op: Op) -> dict[str, str]:
    """The functions that the op's row points to, by the row's field."""
    functions = {"infer": _inference(op)}
    if op.accepts:
        functions["accepts"] = _accepts(op)
    if not op.view:
        functions["kernel"] = _thunk(op, "kernel", "void", op.name)
    if "scratch" in op.flags:
        functions["scratch"] = _thunk(op, "scratch", "int64_t", f"{op.name}_scratch")
    if op.flops:
        functions["flops"] = (
            f"int64_t flops_{op.name}(const Operands& operands_) {{\n{_operand_bindings(op)}"
            f"  return static_cast<int64_t>({located(op, op.flops)});\n}}\n"
        )
    return functions


def _gradient_needs(op: Op) -> list[str]:
    if op.gradients is None:
        return []
    needs = dict.fromkeys(op.tensor_names, "GradientNeeds{}")
    for gradient in op.gradients:
        inputs, outputs = mask(gradient.data, op.tensor_names), mask(gradient.data, op.outputs)
        needs |= dict.fromkeys(gradient.targets, f"{{true, {inputs}, {outputs}}}")
    return list(needs.values())


def _fallback(argument: Argument) -> str:
    is_value = argument.default and not argument.is_tensor and argument.type != "Random"
    return f"Attr({argument.default})" if is_value else "{}"


def schema_row(op: Op, family: str) -> str:
    names = op.tensor_names
    arguments = [
        f'{{"{a.name}", ArgType::{TYPES[a.type].enum}, {str(a.default is not None).lower()}, '
        f"{_fallback(a)}}}"
        for a in op.arguments
    ]
    fields: dict[str, object] = {
        "name": json.dumps(op.name),
        "family": json.dumps(family),
        "signature": json.dumps(op.signature),
        "doc": json.dumps(op.doc),
        "view": str(op.view).lower(),
        "unread": mask(op.unread, names),
        **dict.fromkeys(sorted(op.flags - {"scratch"}), "true"),
        **{field: f"rules::{field}_{op.name}" for field in schema_functions(op)},
    }
    if op.gradients:
        fields["backward"] = f"ops::backward_of_{op.name}"
    tables = [
        braced(arguments),
        braced(json.dumps(name) for name in op.outputs),
        braced(f"{mask(op.reuse.get(output, []), names)}U" for output in op.outputs),
        braced(names.index(name) for name in op.inplace),
        braced(_gradient_needs(op)),
    ]
    assignments = "".join(f"  row.{field} = {value};\n" for field, value in fields.items())
    return (
        f"{{\n  Schema& row = rows.emplace_back();\n{assignments}"
        f"  complete_row(row, {', '.join(tables)});\n}}\n"
    )


def kernel_prototypes(op: Op) -> str:
    if op.view:
        return ""
    parameters = ["const Context& ctx"]
    for a in op.arguments:
        tensor = "std::span<const View>" if a.is_list else "const View&"
        attr = "const Dims&" if a.cpp == "Dims" else a.cpp
        parameters.append(f"{tensor if a.is_tensor else attr} {a.name}")
    listed = ", ".join(parameters + [f"const View& {name}" for name in op.outputs])
    scratch = f"int64_t {op.name}_scratch({listed});\n" if "scratch" in op.flags else ""
    return f"void {op.name}({listed});\n{scratch}"
