"""Writes to views whose elements overlap, and to elements that an index names twice."""

import pytest

import wherry

VIEWS = {
    "windows": lambda x: x[:5].unfold(0, 3, 1),
    "strided": lambda x: x.as_strided((3, 3), (2, 1)),
    "expanded": lambda x: x[:3].expand(3, 3),
}
COVERED = {"windows": 5, "strided": 7, "expanded": 3}
# These change a tensor's description, and none of its elements.
NO_WRITES = ("requires_grad_", "detach_", "share_memory_", "squeeze_", "unsqueeze_", "t_", "set_")
NO_WRITES += ("transpose_", "swapaxes_", "swapdims_", "resize_", "resize_as_", "as_strided_")


def in_place_methods():
    names = (name for name in dir(wherry.Tensor) if name[-1] == "_" != name[0])
    return [name for name in names if name not in (*NO_WRITES, "fill_", "zero_")]


def arguments_for(name, dtype):
    """The first that the method takes on an ordinary tensor."""
    one, index = wherry.ones(3, 3, dtype=dtype), wherry.tensor([0, 1, 2])
    grid, mask = index.expand(3, 3), wherry.eye(3).bool()
    choices = [(), (one,), (1,), (0.5,), (one, one), (1, 2), (mask, 1), (mask, one), (index, index)]
    choices += [(0, index, 1), (0, index, one), (0, grid, one), (0, grid, one, "sum")]
    choices += [([index], one), (one[0], one[0]), (one, one[0]), (one[None], one[None])]
    choices += [(index, one[0]), (0, index, one, "prod"), (2, 0, 0.5)]
    for arguments in choices:
        x = wherry.arange(9).to(dtype).view(3, 3).clone()
        version = x._version
        try:
            getattr(x, name)(*arguments)
        except (RuntimeError, TypeError, ValueError, IndexError, AttributeError):
            continue
        if x._version != version:
            return arguments
    return None


@pytest.mark.parametrize("view", VIEWS)
def test_an_in_place_op_is_refused_before_it_writes(view):
    tried = 0
    for name in in_place_methods():
        for dtype in (wherry.float32, wherry.int64):
            arguments = arguments_for(name, dtype)
            if arguments is None or name == "fill_diagonal_":
                continue
            x = wherry.arange(9).to(dtype)
            with pytest.raises(RuntimeError, match="same place in memory"):
                getattr(VIEWS[view](x), name)(*arguments)
            assert x.tolist() == list(range(9)), name
            tried += 1
    assert tried > 100


@pytest.mark.parametrize("static", [False, True])
@pytest.mark.parametrize("view", VIEWS)
def test_it_can_be_filled(view, static):
    def step(x):
        y = x + 1
        VIEWS[view](y).zero_()
        VIEWS[view](x).fill_(x[1])
        return y

    x = wherry.arange(9.0)
    y = (wherry.jit.to_static(step) if static else step)(x)
    count = COVERED[view]
    assert y.tolist() == [0] * count + list(range(count + 1, 10))
    assert x.tolist() == [1] * count + list(range(count, 9))


@pytest.mark.parametrize("view", VIEWS)
def test_a_filled_element_counts_once_in_the_gradient(view):
    x, value = wherry.ones(9, requires_grad=True), wherry.tensor(2.0, requires_grad=True)
    y = x.clone()
    VIEWS[view](y).fill_(value)
    y.sum().backward()
    assert value.grad.item() == pytest.approx(COVERED[view])
    assert x.grad.tolist() == [0] * COVERED[view] + [1] * (9 - COVERED[view])


def test_rows_that_interleave_without_meeting_can_be_written():
    x = wherry.zeros(8)
    x.as_strided((3, 2), (2, 3)).add_(wherry.arange(1.0, 7).view(3, 2))
    assert x.tolist() == [1, 0, 3, 2, 5, 4, 0, 6]


def test_index_fill_counts_a_repeated_index_once():
    x, value = wherry.ones(2, 3, requires_grad=True), wherry.tensor(2.0, requires_grad=True)
    y = x.index_fill(-1, wherry.tensor([1, 1, 2, -1]), value)
    y.sum().backward()
    assert y.tolist() == [[1, 2, 2]] * 2
    assert (value.grad.item(), x.grad.tolist()) == (4, [[1, 0, 0]] * 2)
