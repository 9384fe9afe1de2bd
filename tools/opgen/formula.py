"""Finds which tensors a gradient formula reads the data of, and which only the metadata of."""

import re
from collections import Counter
from collections.abc import Callable

# `need(x)`, or a name that is not a member or qualified, with any metadata access after it.
_MENTION = re.compile(
    r"\bneed\(\s*(?P<need>\w+)\s*\)"
    r"|(?<![\w.])(?<!::)(?P<name>[A-Za-z_]\w*)"
    r"(?:\.(?P<meta>shape|strides|dtype|layouts?|ndim|numel|size)\b(?:\(\))?)?"
)


def data_mentions(formula: str) -> Counter[str]:
    """How often each name appears other than for its metadata."""
    return Counter(m["name"] for m in _MENTION.finditer(formula) if m["name"] and not m["meta"])


def needs_asked(formula: str) -> list[str]:
    return [m["need"] for m in _MENTION.finditer(formula) if m["need"]]


def rewrite(
    formula: str,
    layouts: dict[str, str],
    data: Callable[[str], str],
    need: Callable[[str], str],
) -> str:
    """The formula as C++. `layouts` gives each tensor's layout, and `data` its data."""

    def replace(match: re.Match[str]) -> str:
        name, meta = match["name"], match["meta"]
        if match["need"]:
            return need(match["need"])
        if name not in layouts:
            return match[0]
        if meta is None:
            return data(name)
        if meta.startswith("layout"):
            return layouts[name]
        return f"{layouts[name]}.{meta}{'()' if match[0].endswith('()') and is_call(meta) else ''}"

    def is_call(meta: str) -> bool:
        return meta in ("ndim", "numel", "size")

    return _MENTION.sub(replace, formula)
