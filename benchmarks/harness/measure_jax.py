"""The reference workloads in JAX, with the whole step under jit and its state donated."""

import functools
import itertools

import jax
import jax.numpy as jnp

from harness import workloads
from harness.workloads import RESNET_WIDTHS

weights = workloads.Weights()


def new_linear(inputs, outputs):
    return jnp.asarray(weights.draw(outputs, inputs).T), jnp.zeros(outputs)


def new_norm(width):
    return jnp.ones(width), jnp.zeros(width)


def linear(layer, x):
    return x @ layer[0] + layer[1]


def normalize(layer, x, axes):
    mean, variance = x.mean(axes, keepdims=True), x.var(axes, keepdims=True)
    return (x - mean) * jax.lax.rsqrt(variance + 1e-5) * layer[0] + layer[1], mean, variance


def layer_norm(layer, x):
    return normalize(layer, x, -1)[0]


def gpt2(layers, width, heads, vocab, context):
    def forward(parameters, tokens):
        x = parameters["wte"][tokens] + parameters["wpe"][: tokens.shape[1]]
        for block in parameters["blocks"]:
            parts = jnp.split(linear(block["qkv"], layer_norm(block["ln_1"], x)), 3, axis=2)
            q, k, v = (part.reshape(*tokens.shape, heads, -1) for part in parts)
            mixed = jax.nn.dot_product_attention(q, k, v, is_causal=True)
            x = x + linear(block["proj"], mixed.reshape(x.shape))
            hidden = jax.nn.gelu(linear(block["up"], layer_norm(block["ln_2"], x)))
            x = x + linear(block["down"], hidden)
        return layer_norm(parameters["ln_f"], x).reshape(-1, width) @ parameters["wte"].T, []

    def new_block():
        return {
            "ln_1": new_norm(width),
            "qkv": new_linear(width, 3 * width),
            "proj": new_linear(width, width),
            "ln_2": new_norm(width),
            "up": new_linear(width, 4 * width),
            "down": new_linear(4 * width, width),
        }

    return forward, {
        "wte": jnp.asarray(weights.draw(vocab, width)),
        "wpe": jnp.asarray(weights.draw(context, width)),
        "blocks": [new_block() for _ in range(layers)],
        "ln_f": new_norm(width),
    }


def resnet18():
    """Channels go last, as XLA prefers. The second result is each norm's batch statistics."""

    def forward(parameters, images):
        statistics = []

        def unit(layer, x, stride):
            kernel, norm = layer
            padding = [(len(kernel) // 2,) * 2] * 2
            x = jax.lax.conv_general_dilated(
                x, kernel, (stride, stride), padding, dimension_numbers=("NHWC", "HWIO", "NHWC")
            )
            x, mean, variance = normalize(norm, x, (0, 1, 2))
            statistics.append((mean, variance))
            return x

        x = jax.nn.relu(unit(parameters["stem"], images.transpose(0, 2, 3, 1), 2))
        padding = [(0, 0), (1, 1), (1, 1), (0, 0)]
        x = jax.lax.reduce_window(x, -jnp.inf, jax.lax.max, (1, 3, 3, 1), (1, 2, 2, 1), padding)
        for first, second, shortcut in parameters["blocks"]:
            out = unit(second, jax.nn.relu(unit(first, x, 2 if shortcut else 1)), 1)
            x = jax.nn.relu(out + (unit(shortcut, x, 2) if shortcut else x))
        return linear(parameters["fc"], x.mean((1, 2))), statistics

    def new_unit(inputs, outputs, size):
        kernel = weights.draw(outputs, inputs, size, size).transpose(2, 3, 1, 0)
        return jnp.asarray(kernel), new_norm(outputs)

    return forward, {
        "stem": new_unit(3, 64, 7),
        "blocks": [
            (new_unit(a, b, 3), new_unit(b, b, 3), new_unit(a, b, 1) if a != b else None)
            for a, b in itertools.pairwise(RESNET_WIDTHS)
        ],
        "fc": new_linear(512, 1000),
    }


def mlp():
    def forward(layers, x):
        for layer in layers[:-1]:
            x = jax.nn.relu(linear(layer, x))
        return linear(layers[-1], x), []

    return forward, [new_linear(64, 64), new_linear(64, 64), new_linear(64, 10)]


def adamw(parameters, grads, moments, count):
    def update(p, m, v):
        direction = m / (1 - 0.9**count) / (jnp.sqrt(v / (1 - 0.999**count)) + 1e-8)
        return p - workloads.ADAMW_LR * (direction + 0.01 * p)

    first = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, moments[0], grads)
    second = jax.tree.map(lambda v, g: 0.999 * v + 0.001 * g * g, moments[1], grads)
    return jax.tree.map(update, parameters, first, second), [first, second]


def sgd(parameters, grads, moments, count):
    velocity = jax.tree.map(lambda m, g: workloads.SGD_MOMENTUM * m + g, moments[0], grads)
    return jax.tree.map(lambda p, m: p - workloads.SGD_LR * m, parameters, velocity), [velocity]


def main():
    args = workloads.make_parser(__doc__, ["jit"]).parse_args()
    if args.workload == "gpt2":
        forward, parameters = gpt2(**workloads.gpt2_size(args))
    else:
        forward, parameters = resnet18() if args.workload == "resnet18" else mlp()
    update, moment_count = (sgd, 1) if args.workload == "resnet18" else (adamw, 2)
    inputs, targets = map(jnp.asarray, workloads.make_batch(args))

    def loss_of(parameters, inputs, targets):
        logits, statistics = forward(parameters, inputs)
        chosen = jnp.take_along_axis(logits, targets[:, None], 1)[:, 0]
        return (jax.nn.logsumexp(logits, 1) - chosen).mean(), statistics

    @functools.partial(jax.jit, donate_argnums=0)
    def train(state, inputs, targets):
        parameters, moments, running, count = state
        differentiate = jax.value_and_grad(loss_of, has_aux=True)
        (loss, statistics), grads = differentiate(parameters, inputs, targets)
        running = jax.tree.map(lambda old, new: 0.9 * old + 0.1 * new, running, statistics)
        return (*update(parameters, grads, moments, count + 1), running, count + 1), loss

    def zeros_like(tree):
        return jax.tree.map(lambda leaf: jnp.zeros(leaf.shape, leaf.dtype), tree)

    moments = [zeros_like(parameters) for _ in range(moment_count)]
    running = zeros_like(jax.eval_shape(forward, parameters, inputs)[1])
    state = parameters, moments, running, jnp.zeros(())

    def step():
        nonlocal state
        state, loss = train(state, inputs, targets)
        # All results of one compiled call become ready together.
        return float(loss)

    workloads.report(jax, args, step)


if __name__ == "__main__":
    main()
