"""Seeded random programs of views, detach and in-place writes, for any array library.

A program is a list of steps. Each takes the library and the list of live tensors, and may add one.
"""

import math
import random

import numpy as np


def _transposed(x):
    return x.swapaxes(0, -1)


def _detach(x):
    return x.view() if isinstance(x, np.ndarray) else x.detach()


def _expand(x, shape):
    return np.broadcast_to(x, shape) if isinstance(x, np.ndarray) else x.expand(shape)


def _write(kind, target, operand):
    if isinstance(target, np.ndarray):
        # wherry reads an overlapping operand as it was before the write.
        target[...] = {"add_": target + operand, "mul_": target * operand, "copy_": operand}[kind]
    elif kind == "copy_":
        target[...] = operand
    else:
        getattr(target, kind)(operand)


def _index(rng, shape):
    parts = []
    for size in shape[: rng.randint(1, len(shape))]:
        start = rng.randrange(size)
        parts.append(slice(start, rng.randint(start + 1, size), rng.randint(1, 2)))
    if len(shape) > 1 and rng.random() < 0.4:
        parts[0] = parts[0].start
    return tuple(parts)


def _view_step(rng, i, x):
    index = _index(rng, x.shape)
    choices = [lambda t: t[i][index]] * 3 + [lambda t: _transposed(t[i]), lambda t: _detach(t[i])]
    if x.ndim < 4:
        choices += [lambda t: t[i][None], lambda t: _expand(t[i][None], (2, *x.shape))]
    if x.flags.c_contiguous:
        # Whether this is a view depends on strides, which the libraries may choose differently.
        choices += [lambda t: _flat(t[i])]
    return rng.choice(choices)


def _flat(x):
    return x.reshape(math.prod(x.shape))


def _fresh(x):
    return np.ascontiguousarray(x) if isinstance(x, np.ndarray) else x.contiguous()


def _operand(rng, arrays, x):
    """Some tensor that broadcasts to x, or a number."""
    fits = [
        j
        for j, y in enumerate(arrays)
        if y.ndim <= x.ndim and all(a in (1, b) for a, b in zip(y.shape[::-1], x.shape[::-1]))
    ]
    j, number = rng.choice(fits), rng.choice([0.5, -1.0, 2.0])
    return (lambda t: t[j]) if rng.random() < 0.7 else (lambda t: number)


def _step(rng, arrays):
    i = rng.randrange(len(arrays)) if rng.random() < 0.6 else len(arrays) - 1
    x, draw = arrays[i], rng.random()
    operand = _operand(rng, arrays, x)
    if draw < 0.4:
        return _view_step(rng, i, x)
    if draw < 0.55 or not x.flags.writeable:
        return lambda t: _fresh(t[i] * 0.5 + operand(t))
    if draw < 0.65:
        return lambda t: _fresh(t[i] * operand(t))
    kind = rng.choice(["add_", "mul_", "copy_"])
    return lambda t: _write(kind, t[i], operand(t))


def run(steps, inputs):
    tensors = list(inputs)
    for step in steps:
        made = step(tensors)
        if made is not None:
            tensors.append(made)
    return tensors


def inputs_of(base, other):
    """Two that overlap, and one that stands apart."""
    return [base[:3], _transposed(base)[:, 1:], other]


def generate(seed, length=14):
    """The two arrays that the inputs lie on, the steps, and which tensors are returned."""
    rng = random.Random(seed)
    data = np.random.default_rng(seed).uniform(0.5, 1.5, (2, 4, 4))
    arrays, steps = inputs_of(*data.copy()), []
    for _ in range(length):
        steps.append(_step(rng, arrays))
        arrays = run(steps[-1:], arrays)
    return data, steps, sorted(rng.sample(range(len(arrays)), 3))
