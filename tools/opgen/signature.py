"""Parses `name(argument: type = default, ...) -> outputs`."""

import keyword
import re

from opgen.model import TYPES, Argument, Op

_SIGNATURE = re.compile(r"([a-z][a-z0-9_]*)\((.*)\)\s*->\s*(Tensor|\([\w\s,]+\))", re.DOTALL)
_ARGUMENT = re.compile(r"([a-z]\w*)\s*:\s*([\w\[\]?]+)(?:\s*=\s*(.+))?")
_COMMA_OUTSIDE_BRACKETS = re.compile(r",(?![^\[]*\])")
_RESERVED = {"ctx", "total", "need", "out_shape"}
_INTEGER = r"-?\d+"
_NUMBER = r"-?\d+\.?\d*(e[-+]?\d+)?"
_DEFAULTS = {
    "Tensor?": "None",
    "bool": "true|false",
    "int": _INTEGER,
    "Dim": _INTEGER,
    "list[int]": r"\[[-\d,\s]*\]",
    "list[Dim]": r"\[[-\d,\s]*\]",
    "float": _NUMBER,
    "Scalar": _NUMBER,
}


def _default(name: str, type_: str, text: str | None) -> str | None:
    if type_ == "Random" and text is None:
        return "next_random()"
    if text is None:
        return None
    if type_ not in _DEFAULTS or not re.fullmatch(_DEFAULTS[type_], text):
        raise ValueError(f"{text} cannot be the default of {name}, whose type is {type_}")
    if type_ == "Tensor?":
        return "Tensor()"
    if type_.startswith("list"):
        return f"Dims{{{text[1:-1]}}}"
    return f"{TYPES[type_].cpp}({text})"


def _argument(text: str) -> Argument:
    match = _ARGUMENT.fullmatch(text.strip())
    if not match:
        raise ValueError(f"cannot read the argument '{text.strip()}': write 'name: type'")
    name, type_, default = match.groups()
    if type_ not in TYPES:
        raise ValueError(f"{name} has the unknown type {type_}; the types are {', '.join(TYPES)}")
    return Argument(name, type_, _default(name, type_, default))


def parse_signature(text: str) -> Op:
    """Raises ValueError, to which the caller adds the place."""
    text = " ".join(text.split())
    match = _SIGNATURE.fullmatch(text)
    if not match:
        raise ValueError("cannot read the signature: write 'name(x: Tensor, ...) -> Tensor'")
    name, listed, results = match.groups()
    arguments = [_argument(part) for part in _COMMA_OUTSIDE_BRACKETS.split(listed) if part.strip()]
    outputs = ["out"] if results == "Tensor" else re.findall(r"\w+", results)
    names = [argument.name for argument in arguments] + outputs
    for each in names:
        if names.count(each) > 1:
            raise ValueError(f"two arguments or outputs are named {each}")
        if each in _RESERVED or keyword.iskeyword(each):
            raise ValueError(f"the name {each} is reserved")
    if name.endswith("_"):
        raise ValueError("a trailing underscore marks an in-place form: use the key 'inplace'")
    if sum(argument.is_list for argument in arguments) > 1:
        raise ValueError("an op takes at most one list of tensors")
    if any(argument.type == "Random" for argument in arguments[:-1]):
        raise ValueError("the Random argument comes last")
    return Op(name, text, arguments, outputs)
