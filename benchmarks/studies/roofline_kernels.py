"""The kernels that roofline.py times, at the sizes of GPT-2 and of a 135M Llama on 8 x 512 tokens.

Each is called as a training step calls it, so its time includes allocating its result.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

BATCH, LENGTH = 8, 512
TOKENS = BATCH * LENGTH
NOISE = np.random.default_rng(0).standard_normal(1_000_003, dtype=np.float32)


@dataclass
class Kernel:
    name: str
    flops: float
    bytes: float  # The least that must be read and written.
    prepare: Callable  # From a framework to a function that runs the kernel once.


def noise(T, *shape):
    return T.from_numpy(np.resize(NOISE, shape)).clone()


def product(name, rows, depth, columns, prepare):
    moved = 4 * (rows * depth + depth * columns + rows * columns)
    return Kernel(
        f"{name}, {rows} x {depth} x {columns}", 2 * rows * depth * columns, moved, prepare
    )


def linear(name, rows, inputs, outputs):
    def prepare(T):
        x, weight, bias = noise(T, rows, inputs), noise(T, outputs, inputs), noise(T, outputs)
        return lambda: T.nn.functional.linear(x, weight, bias)

    return product(name, rows, inputs, outputs, prepare)


def layer(name, rows, inputs, outputs):
    """The three products of a linear layer."""

    def input_gradient(T):
        grad, weight = noise(T, rows, outputs), noise(T, outputs, inputs)
        return lambda: grad @ weight

    def weight_gradient(T):
        grad, x = noise(T, rows, outputs), noise(T, rows, inputs)
        return lambda: grad.T @ x

    return [
        linear(f"{name} forward", rows, inputs, outputs),
        product(f"{name} input gradient", rows, outputs, inputs, input_gradient),
        product(f"{name} weight gradient", outputs, rows, inputs, weight_gradient),
    ]


def both_ways(name, shapes, forward, flops, elements):
    """Forward and backward of `forward(T, *inputs)`."""

    def prepare(T):
        inputs = [noise(T, *shape).requires_grad_() for shape in shapes]
        grad = T.ones_like(forward(T, *inputs))
        return lambda: T.autograd.grad(forward(T, *inputs), inputs, grad)

    return Kernel(f"{name}, forward and backward", flops, 4 * elements, prepare)


def attention(name, heads, key_heads, width=64):
    def forward(T, *inputs):
        q, k, v = (x.transpose(1, 2) for x in inputs)
        return T.nn.functional.scaled_dot_product_attention(
            q, k, v, is_causal=True, enable_gqa=heads != key_heads
        )

    shapes = [(BATCH, LENGTH, count, width) for count in (heads, key_heads, key_heads)]
    # Seven products, of which backward has five, over the visible half of the scores.
    flops = 7 * 2 * width * BATCH * heads * LENGTH * (LENGTH + 1) / 2
    return both_ways(name, shapes, forward, flops, 6 * TOKENS * width * (heads + key_heads))


def pointwise(name, shapes, forward, passes):
    return both_ways(name, shapes, forward, 0, passes * math.prod(shapes[0]))


def layer_norm(T, x, weight, bias):
    return T.nn.functional.layer_norm(x, weight.shape, weight, bias)


def gelu(T, x):
    return T.nn.functional.gelu(x, approximate="tanh")


def cross_entropy(T, logits):
    return T.nn.functional.cross_entropy(logits, T.arange(len(logits)))


def adamw(count):
    def prepare(T):
        parameter = noise(T, count).requires_grad_()
        parameter.grad = noise(T, count)
        return T.optim.AdamW([parameter], fused=True).step

    return Kernel("fused AdamW", 0, 7 * 4 * count, prepare)


KERNELS = [
    *layer("GPT-2 up", TOKENS, 768, 3072),
    *layer("GPT-2 projection", TOKENS, 768, 768),
    *layer("GPT-2 head tile", 512, 768, 12565),
    *layer("Llama up", TOKENS, 576, 1536),
    attention("GPT-2 attention", 12, 12),
    attention("Llama attention", 9, 3),
    pointwise("GELU", [(TOKENS, 3072)], gelu, 5),
    pointwise("layer norm", [(4 * TOKENS, 768), (768,), (768,)], layer_norm, 5),
    pointwise("cross-entropy", [(512, 50257)], cross_entropy, 3),
    adamw(16 << 20),
]
