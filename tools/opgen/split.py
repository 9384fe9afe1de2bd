"""Checks the `split` key of a declaration, and emits the table that schema/split.cpp reads."""

import json
import re

from opgen.cpp import attr_bindings, located
from opgen.model import Op, SplitRule

_CALL = re.compile(r"(all_but|reduces)\(.*\)")
_WORD = re.compile(r"\*?(_|[a-z]\w*)|[a-z]\w*/[1-9]\d*")


def check_rule(op: Op, rule: SplitRule) -> None:
    """Raises ValueError, to which the caller adds the place."""
    if op.view or op.flags & {"elementwise", "collective"}:
        raise ValueError("a view, an elementwise op and a collective take no 'split'")
    is_call = _CALL.fullmatch(rule.axes.text)
    words = set() if is_call else _checked_words(op, rule.axes.text)
    types = {argument.name: argument.type for argument in op.attrs}
    for axis, attr in rule.starts.items():
        if axis not in words or types.get(attr.removeprefix("-")) != "int":
            raise ValueError(f"'starts' maps an axis to an int argument, and not {axis} to {attr}")
    if rule.shape and types.get(rule.shape) != "list[int]":
        raise ValueError(f"'shape' names a list[int] argument, and {rule.shape} is none")


def _checked_words(op: Op, pattern: str) -> set[str]:
    left, arrow, right = pattern.partition("->")
    inputs = left.split(",") if left else []
    outputs = right.split(",")
    if not arrow or (len(inputs), len(outputs)) != (len(op.tensors), len(op.outputs)):
        raise ValueError(
            f"'split' is all_but(...), reduces(...), or the axes of "
            f"'{', '.join(op.tensor_names)} -> {', '.join(op.outputs)}'"
        )
    terms = [term.strip().removeprefix("+").split() for term in inputs]
    terms += [term.split() for term in outputs]
    for words in terms:
        if not words or not all(map(_WORD.fullmatch, words)):
            raise ValueError(f"cannot read the axes '{' '.join(words)}'; '*_' stands for none")
        if "*_" in words and any(word.startswith("*") for word in words[: words.index("*_")]):
            raise ValueError(f"in '{' '.join(words)}', no other group may come before '*_'")
    return {word for words in terms for word in words}


def _statements(op: Op, rule: SplitRule) -> str:
    if _CALL.fullmatch(rule.axes.text):
        body = f"split_.{located(op, rule.axes)};\n"
    else:
        body = f"split_.pattern({json.dumps(rule.axes.text)});\n"
    for axis, attr in rule.starts.items():
        sign = -1 if attr.startswith("-") else 1
        body += f'split_.start("{axis}", "{attr.removeprefix("-")}", {sign});\n'
    return body + (f'split_.shape("{rule.shape}");\n' if rule.shape else "")


def _row(op: Op) -> str:
    text = "; ".join(r.axes.text + (f" if {r.when.text}" if r.when else "") for r in op.split)
    bindings = attr_bindings(op, "attrs_")
    attrs = "[[maybe_unused]] std::span<const Attr> attrs_"
    choices = "".join(
        f"  if ({located(op, rule.when) if rule.when else 'true'}) return {i};\n"
        for i, rule in enumerate(op.split)
    )
    rules = "".join(
        f"  if (choice_ == {i}) {{\n{_statements(op, rule)}}}\n" for i, rule in enumerate(op.split)
    )
    return (
        f'{{"{op.name}", {json.dumps(text)},\n'
        f"[]({attrs}) {{\n{bindings}{choices}  return -1;\n}},\n"
        f"[](int choice_, {attrs}, SplitBuilder& split_) {{\n{bindings}{rules}}}}},\n"
    )


def split_table(ops: list[Op]) -> str:
    rows = "".join(_row(op) for op in ops if op.split)
    return (
        "std::span<const SplitRules> declared_splits() {\n  using enum Combine;\n"
        f"  static const std::vector<SplitRules> table{{\n{rows}}};\n  return table;\n}}\n"
    )
