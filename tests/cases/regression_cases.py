"""Regression cases for aliasing, buffer reuse, memory planning and graph reuse.

Each case takes the framework module `T` and `compile`, which wraps a function: the identity for
eager runs, `T.to_static` for compiled ones. A compiled function is called several times with new
data, so that replays are checked as well as the call that captures the graph.
"""

import numpy as np

CALLS = range(3)

# Loss sizes: primes, so that any split into chunks leaves a short last one.
ROWS, WIDTH, CLASSES = 1031, 8, 1009


def rand(seed, *shape):
    return np.random.default_rng(seed).standard_normal(shape, dtype=np.float32)


def labels(seed, rows, classes):
    return np.random.default_rng(seed).integers(classes, size=rows, dtype=np.int64)


def check(tensor, expected, atol=1e-5):
    actual = tensor.detach().numpy()
    assert actual.shape == np.shape(expected), f"shape {actual.shape}, not {np.shape(expected)}"
    np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=atol, equal_nan=False)


def row_losses(logits, target):
    """Cross entropy per row and its gradient in the logits; both are zero where target is -100."""
    logits = logits.astype(np.float64)
    log_p = logits - np.log(np.exp(logits).sum(1, keepdims=True))
    one_hot = target[:, None] == np.arange(logits.shape[1])
    return -(log_p * one_hot).sum(1), (np.exp(log_p) - one_hot) * (target != -100)[:, None]


def must_raise(function, *arguments):
    try:
        function(*arguments)
    except NotImplementedError:  # A RuntimeError too, but a missing feature is no pass.
        raise
    except RuntimeError:
        return
    raise AssertionError("expected a RuntimeError")


def adamw(weight, grad, state, lr):
    """The weight after one AdamW step with default settings; `state` starts as {}."""
    t = state["t"] = state.get("t", 0) + 1
    m = state["m"] = 0.9 * state.get("m", 0) + 0.1 * grad
    v = state["v"] = 0.999 * state.get("v", 0) + 0.001 * grad * grad
    return weight * (1 - 0.01 * lr) - lr * m / (1 - 0.9**t) / (np.sqrt(v / (1 - 0.999**t)) + 1e-8)


# Views and in-place writes


def case_write_through_view_reaches_base(T, compile):
    """A write through a view with gaps changes those elements of the base and no others."""

    @compile
    def f(x):
        x.view(-1)[1::4].mul_(3)
        return x.sum(0)

    for seed in CALLS:
        a = rand(seed, 3, 5)
        x = T.tensor(a)
        total = f(x)
        a.reshape(-1)[1::4] *= 3
        check(x, a)
        check(total, a.sum(0))


def case_view_sees_later_write_to_base(T, compile):
    """Views taken before their base is written show the new values."""

    @compile
    def f(x):
        base = x + 1
        flat, row, turned = base.reshape(-1), base[2], base.transpose(0, 1)
        base[2, 1] = -40.0
        return flat * 2, row * 2, turned * 2

    for seed in CALLS:
        a = rand(seed, 3, 4)
        flat, row, turned = f(T.tensor(a))
        base = a + 1
        base[2, 1] = -40
        check(flat, base.reshape(-1) * 2)
        check(row, base[2] * 2)
        check(turned, base.T * 2)


def case_neutral_arithmetic_returns_fresh_tensor(T, compile):
    """x * 1, x + 0, x / 1 and clone own their memory: writing to them leaves x alone."""

    @compile
    def f(x):
        return x * 1, x + 0, x / 1.0, x.clone()

    for seed in CALLS:
        a = rand(seed, 6)
        x = T.tensor(a)
        for result in f(x):
            result.add_(5)
            check(result, a + 5)
            check(x, a)


def case_overlapping_inputs_after_separate_ones(T, compile):
    """A function first given separate inputs stays right when its inputs share memory."""

    @compile
    def f(written, read):
        written.add_(10)
        return written * read

    for seed in CALLS:
        a, b = rand(seed, 5), rand(seed + 10, 5)
        check(f(T.tensor(a), T.tensor(b)), (a + 10) * b)
    for start in (5, 3, 1, 0):
        a = rand(start, 10)
        base = T.tensor(a)
        result = f(base[:5], base[start : start + 5])
        a[:5] += 10
        check(result, a[:5] * a[start : start + 5])
        check(base, a)


def case_setitem_routes_gradients(T, compile):
    """Assigned elements send their gradient to the value, and none to what they replaced."""

    @compile
    def f(x, scale):
        y = x * 3
        y[1] = x[0] * scale
        return (y * y).sum()

    for seed in CALLS:
        a, s = rand(seed, 3, 4), rand(seed + 10, 4)
        x, scale = T.tensor(a, requires_grad=True), T.tensor(s, requires_grad=True)
        f(x, scale).backward()
        grad = 18 * a
        grad[0] += 2 * a[0] * s * s
        grad[1] = 0
        check(x.grad, grad)
        check(scale.grad, 2 * a[0] * a[0] * s)


def case_write_through_detach_reaches_leaf(T, compile):
    """A write through detach() changes the leaf's data and stays out of its gradient."""

    @compile
    def f(x):
        x.detach().sub_(2)
        return (x * x).sum()

    for seed in CALLS:
        a = rand(seed, 5)
        x = T.tensor(a, requires_grad=True)
        f(x).backward()
        check(x, a - 2)
        check(x.grad, 2 * (a - 2))


# Saved tensors and buffer reuse


def case_write_to_saved_input_raises(T, compile):
    """Backward refuses to run once an input that it needs, even as a view, has been written."""

    @compile
    def f(x, w):
        return (x.transpose(0, 1) @ w).sum()

    for seed in CALLS:
        a = rand(seed, 4, 3)
        w = T.tensor(rand(seed + 10, 4, 2), requires_grad=True)
        f(T.tensor(a), w).backward()
        check(w.grad, a @ np.ones((3, 2)))
    x = T.tensor(a)
    loss = f(x, w)
    x.mul_(2)
    must_raise(loss.backward)


def case_write_to_unsaved_operand_is_allowed(T, compile):
    """An operand whose values backward never reads may be written, and gradients stay right."""

    @compile
    def f(x, bias):
        h = x * 2
        y = h + bias
        h.mul_(7)
        return (y * y).sum() + h.sum()

    for seed in CALLS:
        a, b = rand(seed, 3, 4), rand(seed + 10, 4)
        x, bias = T.tensor(a, requires_grad=True), T.tensor(b, requires_grad=True)
        f(x, bias).backward()
        check(x.grad, 4 * (2 * a + b) + 14)
        check(bias.grad, 2 * (2 * a + b).sum(0))


def case_transposed_self_operand(T, compile):
    """A result never overwrites a buffer that is still being read through its transpose."""

    @compile
    def f(x):
        h = x * 2
        difference = h - h.transpose(0, 1)
        x.copy_(x.transpose(0, 1) * 1.0)
        return difference

    for seed in CALLS:
        a = rand(seed, 37, 37)
        x = T.tensor(a)
        check(f(x), 2 * (a - a.T))
        check(x, a.T)


def case_same_tensor_twice_in_list(T, compile):
    """A tensor listed twice in cat fills both places and gets both gradients."""

    @compile
    def f(x, other):
        h = x * 2
        return T.cat([h, other, h], dim=0)

    for seed in CALLS:
        a, b, g = rand(seed, 2, 3), rand(seed + 10, 1, 3), rand(seed + 20, 5, 3)
        x = T.tensor(a, requires_grad=True)
        joined = f(x, T.tensor(b))
        check(joined, np.concatenate([2 * a, b, 2 * a]))
        joined.backward(T.tensor(g))
        check(x.grad, 2 * (g[:2] + g[3:]))


# Recompute, fused steps, chunked loss and attention


def case_recomputed_dropout_keeps_its_mask(T, compile):
    """Backward uses the dropout mask that forward used, and every call draws a new one."""
    T.manual_seed(0)

    def block(x):
        dropped = T.nn.functional.dropout(x.exp(), p=0.5, training=True)
        return dropped * dropped

    def checkpointed(x):
        return T.utils.checkpoint.checkpoint(block, x, use_reentrant=False)

    for f in (compile(block), compile(checkpointed)):
        masks = set()
        for seed in CALLS:
            a = rand(seed, 32, 32)
            x = T.tensor(a, requires_grad=True)
            y = f(x)
            kept = y.detach().numpy() != 0
            assert 0.35 < kept.mean() < 0.65, "about half of the elements should be kept"
            check(y, 4 * np.exp(2 * a) * kept)
            y.sum().backward()
            check(x.grad, 8 * np.exp(2 * a) * kept)
            masks.add(kept.tobytes())
        assert len(masks) == len(CALLS), "a mask was drawn twice"


def case_tied_weight_steps_once(T, compile):
    """A weight shared by two layers takes one step, on the sum of both gradients."""
    table, state = rand(0, 7, 4) / 2, {}
    embedding, head = T.nn.Embedding(7, 4), T.nn.Linear(4, 7, bias=False)
    embedding.weight = head.weight = T.nn.Parameter(T.tensor(table))
    model = T.nn.Sequential(embedding, head)
    optimizer = T.optim.AdamW(model.parameters(), lr=0.05)

    @compile
    def step(tokens, target):
        optimizer.zero_grad()
        T.nn.functional.cross_entropy(model(tokens), target).backward()
        optimizer.step()

    for seed in range(4):
        tokens, target = labels(seed, 9, 7), labels(seed + 10, 9, 7)
        step(T.tensor(tokens), T.tensor(target))
        d_logits = row_losses(table[tokens] @ table.T, target)[1] / 9
        grad = d_logits.T @ table[tokens]
        np.add.at(grad, tokens, d_logits @ table)
        table = adamw(table, grad, state, lr=0.05)
        check(embedding.weight, table)
        check(head.weight, table)


def case_mean_loss_divides_by_kept_rows(T, compile):
    """Mean cross entropy divides by the whole batch's kept rows, wherever the ignored ones lie."""
    F = T.nn.functional

    @compile
    def f(h, w, target):
        loss = F.cross_entropy(F.linear(h, w), target, ignore_index=-100)
        loss.backward()
        return loss.detach()

    for seed, ignored in enumerate((slice(0, 700), slice(3, None, 5), slice(40, None))):
        a, b = rand(seed, ROWS, WIDTH), rand(seed + 10, CLASSES, WIDTH)
        target = labels(seed, ROWS, CLASSES)
        target[ignored] = -100
        h, w = T.tensor(a, requires_grad=True), T.tensor(b, requires_grad=True)
        loss = f(h, w, T.tensor(target))
        losses, d_logits = row_losses(a @ b.T, target)
        kept = (target != -100).sum()
        check(loss, losses.sum() / kept)
        check(h.grad, d_logits @ b / kept, atol=1e-6)
        check(w.grad, d_logits.T @ a / kept, atol=1e-6)


def case_fully_masked_attention_row(T, compile):
    """A query that may see no key gives zeros, and puts no NaN in any gradient."""

    @compile
    def f(q, k, v, mask):
        return T.nn.functional.scaled_dot_product_attention(q, k, v, attn_mask=mask)

    for seed in CALLS:
        q, k, v, g = rand(seed, 4, 1, 2, 5, 4)
        mask = np.tri(5, dtype=bool)
        mask[seed + 1] = False
        inputs = [T.tensor(a, requires_grad=True) for a in (q, k, v)]
        result = f(*inputs, T.tensor(mask))
        p = np.exp(q @ k.swapaxes(2, 3) / 2) * mask
        p /= np.maximum(p.sum(3, keepdims=True), 1e-30)
        check(result, p @ v)
        result.backward(T.tensor(g))
        d_p = g @ v.swapaxes(2, 3)
        d_scores = p * (d_p - (p * d_p).sum(3, keepdims=True)) / 2
        check(inputs[0].grad, d_scores @ k)
        check(inputs[1].grad, d_scores.swapaxes(2, 3) @ q)
        check(inputs[2].grad, p.swapaxes(2, 3) @ g)


# Stale graphs


def case_step_follows_learning_rate(T, compile):
    """Each step uses the rate now in param_groups and the current step count."""
    weight, state = rand(0, 6), {}
    w = T.nn.Parameter(T.tensor(weight))
    optimizer = T.optim.AdamW([w], lr=0.1)

    @compile
    def step(x):
        optimizer.zero_grad()
        (w * w * x).sum().backward()
        optimizer.step()

    for seed, lr in enumerate((0.1, 0.1, 0.1, 0.02, 0.0, 0.3), start=1):
        a = rand(seed, 6)
        optimizer.param_groups[0]["lr"] = lr
        step(T.tensor(a))
        weight = adamw(weight, 2 * weight * a, state, lr)
        check(w, weight)


def case_follows_train_and_eval(T, compile):
    """Dropout follows train() and eval() calls made after the first run."""
    T.manual_seed(0)
    model = T.nn.Sequential(T.nn.ReLU(), T.nn.Dropout(0.5))

    @compile
    def f(x):
        return model(x)

    for seed, training in enumerate((True, True, True, False, False, True, False)):
        a = np.abs(rand(seed, 32, 32)) + 1
        if training:
            model.train()
        else:
            model.eval()
        y = f(T.tensor(a))
        kept = y.detach().numpy() != 0
        if training:
            assert 0.35 < kept.mean() < 0.65, "about half of the elements should be kept"
        check(y, 2 * a * kept if training else a)


def case_follows_input_shape(T, compile):
    """A new input length gives a new reduction, with the right divisor in both directions."""

    @compile
    def f(table, index):
        return T.nn.functional.embedding(index, table).mean(0)

    for seed, length in enumerate((2, 2, 2, 7, 1, 4, 2)):
        a, index = rand(seed, 5, 3), labels(seed, length, 5)
        table = T.tensor(a, requires_grad=True)
        mean = f(table, T.tensor(index))
        check(mean, a[index].mean(0))
        mean.sum().backward()
        check(table.grad, np.outer(np.bincount(index, minlength=5), np.ones(3)) / length)
