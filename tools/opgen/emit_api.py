"""Emits the functions that users call: C++ declarations and definitions, and the Python stub."""

from opgen.cpp import braced
from opgen.model import TYPES, Argument, Op


def _first_default(op: Op) -> int:
    """C++ and Python both allow defaults only on the last arguments."""
    required = [i for i, argument in enumerate(op.arguments) if argument.default is None]
    return required[-1] + 1 if required else 0


def _head(op: Op, form: str, with_defaults: bool) -> str:
    def parameter(index: int, argument: Argument) -> str:
        type_ = "const Dims&" if argument.cpp == "Dims" else argument.cpp
        shown = with_defaults and index >= _first_default(op)
        return f"{type_} {argument.name}" + (f" = {argument.default}" if shown else "")

    count = len(op.outputs)
    result = "Tensor" if count == 1 else f"std::array<Tensor, {count}>"
    return f"{result} {form}({', '.join(parameter(i, a) for i, a in enumerate(op.arguments))})"


def declarations(op: Op) -> str:
    doc = f"// {op.doc}\n" if op.doc else ""
    return doc + "".join(f"{_head(op, form, with_defaults=True)};\n" for form in op.forms)


def definitions(op: Op, row: str) -> str:
    tensors = ", ".join(op.tensor_names)
    attrs = braced(f"Attr({argument.name})" for argument in op.attrs)
    return "".join(
        f"{_head(op, form, with_defaults=False)} {{\n  return detail::call<{len(op.outputs)}>("
        f"{row}, Form::{'Pure' if form == op.name else 'InPlace'}, "
        f"detail::gather({tensors}), {attrs});\n}}\n"
        for form in op.forms
    )


def stubs(op: Op) -> str:
    parameters = ", ".join(
        f"{a.name}: {TYPES[a.type].python}" + (" = ..." if i >= _first_default(op) else "")
        for i, a in enumerate(op.arguments)
    )
    optional = op.per_output["present"]
    results = ["Tensor | None" if name in optional else "Tensor" for name in op.outputs]
    result = results[0] if len(results) == 1 else f"tuple[{', '.join(results)}]"
    body = f"\n    {op.doc!r}" if op.doc else " ..."
    return "".join(f"def {form}({parameters}) -> {result}:{body}\n" for form in op.forms)
