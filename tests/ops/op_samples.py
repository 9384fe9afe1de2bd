"""The names that a declaration's `test` key may use, and the samples of elementwise ops."""

import functools
import itertools
import math
import random

import torch
from op_blocks import quantized

DTYPES = {
    name: getattr(torch, name)
    for name in ("float32", "float64", "bfloat16", "float16", "int64", "int32", "uint8", "bool")
}
# Odd, and enough for three threads.
LARGE = (97, 1021)
EDGES = [math.nan, math.inf, -math.inf, 0.0, -0.0, 1e-20, 1e4, -50.0]
EDGES += [1.0, -1.0, 0.5, -0.5, 2.0, -2.5, 3.0, -3.0]
_POOL = 1 << 19


@functools.cache
def _pool(draw):
    return draw(_POOL, dtype=torch.float64, generator=torch.Generator().manual_seed(0))


def call(*args, **kwargs):
    return args, kwargs


class Sampler:
    """Seeded tensors of one dtype."""

    def __init__(self, dtype, seed):
        self.dtype = dtype
        self._random = random.Random(seed)

    def _draw(self, draw, shape):
        # Drawing afresh for every large sample would take most of the suite's time.
        count = math.prod(shape)
        if count > _POOL // 2:
            generator = torch.Generator().manual_seed(self._random.getrandbits(32))
            return draw(shape, dtype=torch.float64, generator=generator)
        start = self._random.randrange(_POOL - count)
        return _pool(draw)[start : start + count].reshape(shape)

    def randn(self, *shape):
        values = self._draw(torch.randn, shape)
        if self.dtype == torch.bool:
            return values > 0
        if not self.dtype.is_floating_point:
            values = (values * 3 if self.dtype.is_signed else values.abs() * 3).round()
        return values.to(self.dtype, copy=True)

    def uniform(self, low, high, *shape):
        if self.dtype == torch.bool:
            return self.bools(*shape)
        if self.dtype.is_floating_point:
            return (self._draw(torch.rand, shape) * (high - low) + low).to(self.dtype)
        least = math.ceil(low if self.dtype.is_signed else max(low, 0))
        return self.ints(least, math.floor(high) + 1, *shape).to(self.dtype)

    def ints(self, low, high, *shape):
        return (self._draw(torch.rand, shape) * (high - low)).long() + low

    def bools(self, *shape):
        return self._draw(torch.rand, shape) < 0.5

    def permutation(self, count):
        return self._draw(torch.rand, (count,)).argsort()

    def reductions(self, **attrs):
        return [
            call(self.randn(37), [0], **attrs),
            call(self.randn(3, 5, 7), [1], keepdim=True, **attrs),
            call(self.randn(3, 5, 7), [0, -1], **attrs),
            call(self.randn(3, 5, 7).permute(2, 0, 1), [1, 2], keepdim=True, **attrs),
            call(self.randn(5, 39)[:, 1::2], [0, 1], **attrs),
            call(self.randn(1, 19).expand(3, 19), [1], **attrs),
            call(self.randn(0, 3), [1], **attrs),
            *(call(self.randn(*LARGE), dims, **attrs) for dims in ([0], [1], [0, 1])),
        ]

    def lanes(self):
        return [
            call(self.randn(), 0),
            call(self.randn(37), 0),
            call(self.randn(3, 5, 7), 1),
            call(self.randn(19, 5).T, -1),
            call(self.randn(5, 39)[:, 1::2], 0),
            call(self.randn(0, 3), 1),
            *(call(self.randn(*LARGE), dim) for dim in (0, 1)),
        ]

    def scatters(self, unique=False):
        def sample(x, dim, *shape):
            if unique:
                whole = (*shape[:dim], x.shape[dim], *shape[dim + 1 :])
                index = self._draw(torch.rand, whole).argsort(dim).narrow(dim, 0, shape[dim])
            else:
                index = self.ints(0, x.shape[dim], *shape)
            return call(x, dim, index, self.randn(*shape))

        return [
            sample(self.randn(7), 0, 5),
            sample(self.randn(3, 5, 7), 1, 2, 4, 7),
            sample(self.randn(7, 5).T, 1, 5, 3),
            sample(self.randn(5, 7), 0, 0, 7),
            sample(self.randn(*LARGE), 1, 97, 1019),
        ]

    def elementwise(self, names, domain, first_broadcasts):
        """For each sample, the tensors by name."""

        def make(name, *shape):
            bounds = domain.get(name, [-3, 3]) if isinstance(domain, dict) else domain
            return self.bools(*shape) if bounds == "bool" else self.uniform(*bounds, *shape)

        def dense(*shape):
            return lambda name: make(name, *shape)

        layouts = [
            [dense(7, 11)],
            [dense()],
            [dense(0, 3)],
            [lambda name: make(name, 11, 7).T, dense(7, 11)],
            [lambda name: make(name, 5, 75)[:, 1::2]],
            [dense(*LARGE)],
        ]
        if len(names) > 1:
            layouts.append([dense(3, 5, 7), dense(5, 1), dense(7)])
            if first_broadcasts:
                layouts.append([dense(), dense(5, 3)])
        return [
            {name: maker(name) for name, maker in zip(names, itertools.cycle(makers))}
            for makers in layouts
        ]

    def edges(self, names, domain):
        """Every combination of the awkward values."""
        values = torch.tensor(EDGES, dtype=self.dtype)
        is_mask = [isinstance(domain, dict) and domain.get(name) == "bool" for name in names]
        axes = [values[:2].isnan().to(self.dtype) if mask else values for mask in is_mask]
        # Whole vectors: for NaN, PyTorch's scalar tails do not always agree with its vector loops.
        grids = torch.meshgrid(axes[0].repeat(4), *axes[1:], indexing="ij")
        return {n: g.bool() if m else g.contiguous() for n, g, m in zip(names, grids, is_mask)}

    def namespace(self):
        makers = [
            "randn",
            "uniform",
            "ints",
            "bools",
            "permutation",
            "reductions",
            "lanes",
            "scatters",
        ]
        constants = {"dtype": self.dtype, "inf": math.inf, "nan": math.nan, "torch": torch}
        functions = {"call": call, "quantized": quantized}
        return {name: getattr(self, name) for name in makers} | DTYPES | constants | functions
