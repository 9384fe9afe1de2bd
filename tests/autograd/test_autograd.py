"""The tape. Programs that take `T` run on PyTorch too, and must give the same."""

import gc
import threading
import weakref

import numpy as np
import pytest
import torch
import torch.utils.checkpoint

import wherry


def leaf(T, *shape, seed=0):
    return T.tensor(np.random.default_rng(seed).standard_normal(shape), requires_grad=True)


def shared_use(T):
    x = leaf(T, 3, 4)
    h = x * 2
    (h * h + h.sum(0) + x).sum().backward()
    return [x.grad]


def accumulation_and_retain_graph(T):
    x = leaf(T, 5)
    loss = x.exp().sum()
    loss.backward(retain_graph=True)
    loss.backward()
    return [x.grad]


def gradients_do_not_share_memory(T):
    a, b = leaf(T, 4), leaf(T, 4, seed=1)
    given = T.ones(4, dtype=T.float64)
    (a + b).backward(given)
    a.grad.mul_(3)
    return [a.grad, b.grad, given]


def write_through_a_chain_of_views(T):
    x, w = leaf(T, 4, 6), leaf(T, 3, seed=1)
    h = (x * 1).t()
    old_view = h[2]
    h[1:4].t()[0].mul_(w)
    ((h * h).sum() + (old_view * 3).sum()).backward()
    return [x.grad, w.grad]


def write_gives_a_plain_base_a_history(T):
    w = leaf(T, 3)
    base = T.zeros(2, 3, dtype=T.float64)
    other = base.view(-1)
    base[1].add_(w)
    (other * T.arange(6)).sum().backward()
    return [w.grad]


def overwritten_values_get_zeros(T):
    x, y = leaf(T, 3), leaf(T, 3, seed=1)
    h = x * 2
    h.copy_(y)
    h.sum().backward()
    return [x.grad, y.grad]


def in_place_op_that_needs_the_old_values(T):
    x, w = leaf(T, 3), leaf(T, 3, seed=1)
    (x + 1).mul_(w).sum().backward()
    return [x.grad, w.grad]


def overlapping_views(T):
    x = leaf(T, 9)
    windows = x.unfold(0, 4, 2) * x.as_strided((3, 4), (1, 1), 2)
    windows.pow(2).sum().backward()
    return [x.grad]


def hooks_and_retained_gradients(T):
    x = leaf(T, 3)
    h = x * x
    h.register_hook(lambda grad: grad * 10)
    h.register_hook(lambda grad: grad * 1000).remove()
    h.retain_grad()
    x.register_hook(lambda grad: grad + 1)
    h.sin().sum().backward()
    return [x.grad, h.grad]


def grad_of_chosen_inputs(T):
    x, w = leaf(T, 3), leaf(T, 3, seed=1)
    h = x * w
    found = T.autograd.grad((h * h).sum(), [h, w], retain_graph=True)
    assert x.grad is None and w.grad is None
    (h * h).sum().backward(inputs=[x])
    assert w.grad is None
    return [*found, x.grad]


def second_derivatives(T):
    x, w = leaf(T, 4, 3), leaf(T, 2, 3, seed=1)
    y = T.nn.functional.linear(x[1:], w).exp().pow(2).mean()
    (slope,) = T.autograd.grad(y, x, create_graph=True)
    slope.pow(2).sum().backward()
    return [x.grad, w.grad]


def gradient_penalty_through_activations(T):
    x, w = leaf(T, 4, 3), leaf(T, 3, 3, seed=1)
    y = (((x @ w).relu() @ w).tanh() @ w).sigmoid().sum()
    (slope,) = T.autograd.grad(y, x, create_graph=True)
    (slope.norm(dim=1) - 1).pow(2).mean().backward()
    return [w.grad]


def custom_function(T):
    class Pair(T.autograd.Function):
        @staticmethod
        def forward(ctx, x, factor, w):
            out, index = x * w * factor, x.argmax()
            ctx.save_for_backward(x, w)
            ctx.factor = factor
            return out, x.exp(), index

        @staticmethod
        def backward(ctx, grad, exp_grad, _):
            x, w = ctx.saved_tensors
            assert ctx.needs_input_grad == (True, False, True)
            return grad * w * ctx.factor + exp_grad, None, grad * x * ctx.factor

    x, w = leaf(T, 3), leaf(T, 3, seed=1)
    out, _unused, index = Pair.apply(x, 2.0, w)
    assert not index.requires_grad
    out.sum().backward()
    return [x.grad, w.grad]


def custom_function_in_place(T):
    class Double(T.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.mark_dirty(x)
            return x.mul_(2)

        @staticmethod
        def backward(ctx, grad):
            return grad * 2

    x = leaf(T, 4)
    h = x + 0
    Double.apply(h[1:3])
    (h * h).sum().backward()
    return [x.grad]


def writes_through_views_while_backward_runs(T):
    x, w = leaf(T, 3, 4), leaf(T, 4, seed=1)

    def block(x):
        h = T.zeros(3, 4, dtype=T.float64)
        h[1:] = x[1:] * w
        h[2].mul_(w)
        return h.sin() * x

    class Reentrant(T.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return block(x)

        @staticmethod
        def backward(ctx, grad):
            again = ctx.saved_tensors[0].detach().requires_grad_()
            with T.enable_grad():
                block(again).backward(grad)
            return again.grad

    T.utils.checkpoint.checkpoint(block, Reentrant.apply(x), use_reentrant=False).sum().backward()
    return [x.grad, w.grad]


def shapes_changed_in_place(T):
    x, w = leaf(T, 2, 3), leaf(T, 2, seed=1)
    h = x * 2
    row = h[0]
    h.t_().unsqueeze_(0).mul_(w)
    row.unsqueeze_(1).transpose_(0, 1).mul_(3)
    (h.squeeze_().pow(2) @ w + row).sum().backward()
    return [x.grad, w.grad]


def expanded_tensor_is_filled(T):
    x = leaf(T, 2, 3)
    h = x * 2
    h.detach()[:1].expand(4, 3).fill_(5)
    h.detach()[:, :1].expand(2, 7).zero_()
    return [h.detach()]


def deleted_gradient(T):
    x = leaf(T, 3)
    x.sum().backward()
    del x.grad
    x.exp().sum().backward()
    return [x.grad]


def the_gradient_of_a_mean_can_be_written(T):
    x = leaf(T, 3)
    h = x * 2
    h.register_hook(lambda grad: grad.mul_(3))
    h.mean().backward()
    custom(T, lambda ctx, x: x * 2, lambda ctx, grad: grad.mul_(2))(x).mean().backward()
    return [x.grad, T.autograd.grad(x.mean(), x, None, None, False, True)[0].add_(1)]


def slope_through_a_once_differentiable_function(T, x):
    double = T.autograd.function.once_differentiable(lambda ctx, grad: grad * 2)
    y = custom(T, lambda ctx, x: x * 2, double)(x)
    return T.autograd.grad(y.sin().sum(), x, create_graph=True)[0]


def once_differentiable_with_create_graph(T):
    return [slope_through_a_once_differentiable_function(T, leaf(T, 3)).detach()]


def mixed_dtypes(T):
    x = T.ones(3, requires_grad=True)
    (x * leaf(T, 2, 3)).sum().backward()
    assert x.grad.dtype == T.float32
    return [x.grad]


@pytest.mark.parametrize(
    "program",
    [
        shared_use,
        accumulation_and_retain_graph,
        gradients_do_not_share_memory,
        write_through_a_chain_of_views,
        write_gives_a_plain_base_a_history,
        overwritten_values_get_zeros,
        in_place_op_that_needs_the_old_values,
        overlapping_views,
        hooks_and_retained_gradients,
        grad_of_chosen_inputs,
        second_derivatives,
        gradient_penalty_through_activations,
        custom_function,
        custom_function_in_place,
        writes_through_views_while_backward_runs,
        shapes_changed_in_place,
        expanded_tensor_is_filled,
        deleted_gradient,
        the_gradient_of_a_mean_can_be_written,
        once_differentiable_with_create_graph,
        mixed_dtypes,
    ],
)
@pytest.mark.parametrize("static", [False, True])
def test_gradients_are_pytorchs(program, static):
    ours = (wherry.to_static(program) if static else program)(wherry)
    for mine, theirs in zip(ours, program(torch), strict=True):
        np.testing.assert_allclose(mine.numpy(), theirs.numpy(), rtol=1e-6, atol=1e-12)


def view_made_without_grad(T, x):
    with T.no_grad():
        view = (x * 1)[0]
    view.mul_(x[0])


def number_written_to_a_view_made_without_grad(T, x):
    h = x * 1
    with T.no_grad():
        view = h[0]
    view.mul_(2)


def custom(T, forward, backward=lambda ctx, grad: grad):
    members = {"forward": staticmethod(forward), "backward": staticmethod(backward)}
    return type("Custom", (T.autograd.Function,), members).apply


def dirtied_behind_autograds_back(T, x):
    def double(ctx, h):
        ctx.mark_dirty(h)
        h.data.mul_(2)
        return h

    h = x * 1
    loss = h.sin().sum()
    custom(T, double)(h)
    loss.backward()


def gradient_for_a_number(T, x):
    custom(T, lambda ctx, x, n: x * n, lambda ctx, grad: (grad, grad))(x, 2).sum().backward()


def backward_twice(T, x):
    loss = x.exp().sum()
    loss.backward()
    loss.backward()


@pytest.mark.parametrize(
    ("program", "message"),
    [
        (lambda T, x: x.add_(1), "a leaf Variable that requires grad"),
        (lambda T, x: x[0].add_(1), "a view of a leaf Variable"),
        (view_made_without_grad, "created in no_grad mode"),
        (lambda T, x: x.t_(), "a leaf Variable that requires grad"),
        (number_written_to_a_view_made_without_grad, "created in no_grad mode"),
        (lambda T, x: custom(T, lambda ctx, h: h)(x * 1).mul_(2), "custom Function"),
        (dirtied_behind_autograds_back, "modified by an inplace operation"),
        (gradient_for_a_number, "at position 2"),
        (
            lambda T, x: slope_through_a_once_differentiable_function(T, x).sum().backward(),
            "differentiate twice",
        ),
        (backward_twice, "a second time"),
        (lambda T, x: (x * 2).backward(), "only for scalar outputs"),
        (lambda T, x: x.detach().sum().backward(), "does not require grad"),
        (lambda T, x: x.exp().add_(1).sum().backward(), "modified by an inplace operation"),
        (lambda T, x: T.autograd.grad(x.sum(), leaf(T, 2)), "not have been used in the graph"),
        (lambda T, x: T.arange(3).requires_grad_(), "floating point"),
        (lambda T, x: setattr(x * 2, "requires_grad", False), "leaf variables"),
    ],
)
@pytest.mark.parametrize("T", [wherry, torch])
def test_errors_are_pytorchs(T, program, message):
    with pytest.raises(RuntimeError, match=message):
        program(T, leaf(T, 2, 3))


def test_overwriting_saved_data_names_both_ops():
    x, w = wherry.ones(3), leaf(wherry, 3)
    loss = (x * w).sum()
    x[1:].sub_(1)
    with pytest.raises(RuntimeError, match="backward of mul .* which sub_ has overwritten"):
        loss.backward()


def test_a_missing_derivative_is_an_error_and_not_a_zero():
    x = leaf(wherry, 2, 4)
    y = x.cumprod(1).exp().sum()
    (slope,) = wherry.autograd.grad(y, x, create_graph=True)
    with pytest.raises(NotImplementedError, match="the derivative of cumprod_backward"):
        slope.exp().sum().backward()


def test_a_leaf_gets_its_gradient_before_earlier_layers_run():
    first, second, seen = leaf(wherry, 3), leaf(wherry, 3), []
    second.register_post_accumulate_grad_hook(lambda _: seen.append(first.grad))
    (first.sin() * second).sum().backward()
    assert seen == [None]


def test_a_long_chain_neither_overflows_the_stack_nor_lingers():
    before = wherry.memory.allocated()
    x = y = wherry.ones(1, requires_grad=True)
    for _ in range(100_000):
        y = y + 1
    y.backward()
    assert x.grad.item() == 1
    del x, y
    assert wherry.memory.allocated() == before


@pytest.mark.parametrize("is_leaf", [True, False])
def test_a_hook_that_refers_to_its_tensor_lives_as_long_as_the_graph(is_leaf):
    x, seen = leaf(wherry, 3) if is_leaf else leaf(wherry, 3) * 2, []
    x.register_hook(lambda grad, own=x: seen.append(own.shape))
    loss, watched = x.sum(), weakref.ref(x)
    del x
    gc.collect()
    loss.backward()
    assert seen == [(3,)]
    del loss
    gc.collect()
    assert watched() is None


def test_grad_mode_is_per_thread_and_decorates():
    @wherry.no_grad
    def plain():
        return wherry.is_grad_enabled()

    @wherry.no_grad()
    def generator():
        yield wherry.is_grad_enabled()

    seen = []
    with wherry.no_grad():
        thread = threading.Thread(target=lambda: seen.append(wherry.is_grad_enabled()))
        thread.start()
        thread.join()
        with wherry.enable_grad():
            seen.append(wherry.is_grad_enabled())
    seen += [(inside, wherry.is_grad_enabled()) for inside in generator()]
    assert (plain(), seen) == (False, [True, True, (False, True)])


def test_gradcheck_tells_right_from_wrong():
    class Wrong(wherry.autograd.Function):
        forward = staticmethod(lambda ctx, x: x * 3)
        backward = staticmethod(lambda ctx, grad: grad * 2)

    x = leaf(wherry, 2, 2)
    assert wherry.autograd.gradcheck(lambda x: x.sin() @ x, x)
    assert not wherry.autograd.gradcheck(Wrong.apply, x, raise_exception=False)
