"""Sums of products over named dimensions."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any, TypeAlias

from wherry._tensor.functions._common import (
    Dims,
    cast,
    distinct_dims,
    integers,
)
from wherry._tensor.tensor import Tensor

# A tensor, with a label for each dimension. Those under an ellipsis are numbered from its end.
_Labels: TypeAlias = list[str | int]
_Term: TypeAlias = "tuple[Tensor, _Labels]"


def _labels(subscripts: str, hidden: int) -> _Labels:
    before, dots, after = subscripts.partition("...")
    letters = before + after
    if letters and not (letters.isascii() and letters.isalpha()):
        raise RuntimeError(f"einsum: {subscripts!r} must hold letters and at most one ellipsis")
    return [*before, *(range(hidden, 0, -1) if dots else ()), *after]


def _term(subscripts: str, x: Tensor) -> _Term:
    labels = _labels(subscripts, x.ndim - len(subscripts.replace("...", "")))
    if len(labels) != x.ndim:
        raise RuntimeError(f"einsum: {subscripts!r} does not fit shape {list(x.shape)}")
    while repeated := [label for label in labels if labels.count(label) > 1]:
        first, second = [i for i, label in enumerate(labels) if label == repeated[0]][:2]
        if x.shape[first] != x.shape[second]:
            raise RuntimeError(f"einsum: {repeated[0]!r} has two sizes in shape {list(x.shape)}")
        x = x.diagonal(0, first, second)
        labels = [label for i, label in enumerate(labels) if i not in (first, second)]
        labels.append(repeated[0])
    return x, labels


def _summed(term: _Term, needed: _Labels) -> _Term:
    x, labels = term
    dims = [i for i, label in enumerate(labels) if label not in needed]
    return cast(x.sum(dims), x.dtype) if dims else x, [label for label in labels if label in needed]


def _grouped(term: _Term, *groups: _Labels) -> Tensor:
    """The tensor with one dimension for each group of labels."""
    x, labels = term
    shape = [math.prod(x.shape[labels.index(label)] for label in group) for group in groups]
    return x.permute([labels.index(label) for group in groups for label in group]).reshape(shape)


def _contracted(a: _Term, b: _Term, needed: _Labels, sizes: dict[str | int, int]) -> _Term:
    a, b = _summed(a, needed + b[1]), _summed(b, needed + a[1])
    shared = [label for label in a[1] if label in b[1]]
    batch: list[_Labels] = [[label] for label in shared if label in needed]
    inner = [label for label in shared if label not in needed]
    rows, columns = ([label for label in labels if label not in shared] for _, labels in (a, b))
    left, right = _grouped(a, *batch, rows, inner), _grouped(b, *batch, inner, columns)
    labels = [*itertools.chain(*batch), *rows, *columns]
    product = left @ right if inner else left * right
    return product.view([sizes[label] for label in labels]), labels


def einsum(equation: str, *operands: Any) -> Tensor:
    """Contracts the operands from left to right, each pair as one matrix product."""
    if not isinstance(equation, str):
        raise NotImplementedError("einsum: the equation must be a string, not lists of subscripts")
    tensors: Sequence[Any] = integers(operands)
    inputs, arrow, output = equation.replace(" ", "").partition("->")
    if inputs.count(",") + 1 != len(tensors):
        raise RuntimeError(f"einsum: {equation!r} does not name {len(tensors)} operands")
    terms = [_term(*pair) for pair in zip(inputs.split(","), tensors)]
    sizes: dict[str | int, int] = {}
    for x, labels in terms:
        for label, size in zip(labels, x.shape):
            if sizes.get(label, 1) == 1:
                sizes[label] = size
            elif size not in (1, sizes[label]):
                raise RuntimeError(f"einsum: {label!r} has sizes {sizes[label]} and {size}")
    if not arrow:
        output = "..." + "".join(sorted(c for c in inputs if c.isalpha() and inputs.count(c) == 1))
    wanted = _labels(output, sum(isinstance(label, int) for label in sizes))
    if len(set(wanted)) < len(wanted) or not set(wanted) <= sizes.keys():
        raise RuntimeError(f"einsum: each label of {output!r} must be an input's, and appear once")

    # A dimension that broadcasts is the same as one that is not there.
    for i, (x, labels) in enumerate(terms):
        kept = [label for label, size in zip(labels, x.shape) if size == sizes[label]]
        terms[i] = x.view([sizes[label] for label in kept]) if kept != labels else x, kept
    result = terms.pop(0)
    while terms:
        following = terms.pop(0)
        needed = wanted + [label for _, labels in terms for label in labels]
        result = _contracted(result, following, needed, sizes)
    x, labels = _summed(result, wanted)
    return x.permute([labels.index(label) for label in wanted])


def tensordot(a: Tensor, b: Tensor, dims: int | Sequence[Dims] = 2) -> Tensor:
    if isinstance(dims, int):
        if not 0 <= dims <= min(a.ndim, b.ndim):
            raise RuntimeError(f"tensordot: cannot contract {dims} dimensions")
        dims = range(-dims, 0), range(dims)
    left, right = distinct_dims(dims[0], a.ndim), distinct_dims(dims[1], b.ndim)
    for i, j in zip(left, right):
        if 1 in (a.shape[i], b.shape[j]):
            a, b = a.sum(i, keepdim=True, dtype=a.dtype), b.sum(j, keepdim=True, dtype=b.dtype)
    if [a.shape[dim] for dim in left] != [b.shape[dim] for dim in right]:
        raise RuntimeError(f"tensordot: {dims} differ in {list(a.shape)} and {list(b.shape)}")
    first: _Labels = list(range(a.ndim))
    second: _Labels = [left[right.index(i)] if i in right else a.ndim + i for i in range(b.ndim)]
    sizes = dict(zip(first + second, a.shape + b.shape))
    needed = [label for label in sizes if label not in left]
    return _contracted((a, first), (b, second), needed, sizes)[0]


def inner(input: Tensor, other: Tensor) -> Tensor:
    return tensordot(input, other, (-1, -1)) if input.ndim and other.ndim else input * other
