"""Which input shapes a traced program is right for.

A size is a number, a symbol's name, or a list of a function's name and its operands.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

FUNCTIONS: dict[str, Callable[..., Any]] = {
    "Add": lambda *terms: sum(terms),
    "Mul": lambda *factors: math.prod(factors),
    "Pow": math.pow,
    "PowByNatural": math.pow,
    "FloorDiv": operator.floordiv,
    "CleanDiv": operator.floordiv,
    "IntTrueDiv": operator.truediv,
    "FloatTrueDiv": operator.truediv,
    "Mod": operator.mod,
    "PythonMod": operator.mod,
    "ToFloat": float,
    "TruncToInt": math.trunc,
    "FloorToInt": math.floor,
    "CeilToInt": math.ceil,
    "Max": max,
    "Min": min,
    "Equality": operator.eq,
    "Unequality": operator.ne,
    "LessThan": operator.le,
    "StrictLessThan": operator.lt,
    "GreaterThan": operator.ge,
    "StrictGreaterThan": operator.gt,
    "Not": operator.not_,
    "And": lambda *truths: all(truths),
    "Or": lambda *truths: any(truths),
}


def evaluate(size: Any, symbols: dict[str, int]) -> Any:
    if isinstance(size, list):
        return FUNCTIONS[size[0]](*(evaluate(operand, symbols) for operand in size[1:]))
    return symbols[size] if isinstance(size, str) else size


def fits(shapes: Sequence[Sequence[int]], expected: list[list[Any]], guards: list[Any]) -> bool:
    if list(map(len, shapes)) != list(map(len, expected)):
        return False
    pairs = [pair for shape, sizes in zip(shapes, expected) for pair in zip(shape, sizes)]
    symbols = {size: actual for actual, size in pairs if isinstance(size, str)}
    try:
        if not all(evaluate(size, symbols) == actual for actual, size in pairs):
            return False
        return all(evaluate(guard, symbols) for guard in guards)
    except ArithmeticError:
        return False


def _plain(expression: Any) -> Any:
    """A SymPy expression in the form above. KeyError if it has a function that is not there."""
    if expression.is_Symbol:
        return str(expression)
    if expression.is_Number:
        return int(expression) if expression.is_Integer else float(expression)
    if not expression.args:
        return bool(expression)
    name = type(expression).__name__
    if name not in FUNCTIONS:
        raise KeyError(name)
    return [name, *map(_plain, expression.args)]


def conditions(
    traced: Sequence[Any], examples: list[list[int]]
) -> tuple[list[list[Any]], list[Any]]:
    """The shapes and guards of a trace, from its placeholders' fake tensors.

    Where they cannot be written down, the trace is trusted for the examples' shapes alone.
    """
    symbolic = [size.node for x in traced for size in x.shape if not isinstance(size, int)]
    if not symbolic:
        return examples, []
    env = symbolic[0].shape_env
    try:
        expected = [
            [n if isinstance(n, int) else _plain(n.node.expr) for n in x.shape] for x in traced
        ]
        guards = [_plain(env.replace(guard.expr)) for guard in env.guards]
        for symbol in {node.expr for node in symbolic if node.expr.is_Symbol}:
            bounds = env.var_to_range[symbol]
            # Tracing takes for granted that a size which varies is neither 0 nor 1.
            guards.append(["GreaterThan", str(symbol), max(int(bounds.lower), 2)])
            if bounds.upper < 1 << 62:
                guards.append(["LessThan", str(symbol), int(bounds.upper)])
        return (expected, guards) if fits(examples, expected, guards) else (examples, [])
    except KeyError:
        return examples, []
