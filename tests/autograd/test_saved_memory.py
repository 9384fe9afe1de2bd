"""What the tape keeps, and what the allocator counts."""

import pytest

import wherry
from wherry import memory, nn

MIB = 1 << 20


@pytest.mark.parametrize(
    "op",
    [
        lambda h: nn.Linear(512, 1).requires_grad_(False)(h),
        lambda h: nn.Conv2d(1, 1, 3).requires_grad_(False)(h.view(1, 1, 512, 512)),
        lambda h: h + h,
        lambda h: h.t().reshape(-1),
        lambda h: wherry.cat([h, h]),
        lambda h: h.sum(0),
        lambda h: h.transpose(0, 1),
        lambda h: h * 2,
    ],
)
def test_backward_keeps_none_of_the_input(op):
    x = wherry.ones(512, 512, requires_grad=True)
    before = memory.allocated()
    loss = op(x + 1).sum()
    assert memory.allocated() - before < x.nbytes / 100
    loss.backward()
    assert x.grad.shape == x.shape


def test_the_tape_does_not_keep_a_dropped_leaf():
    w = wherry.ones(1, requires_grad=True)
    before = memory.allocated()
    loss = (wherry.ones(512, 512, requires_grad=True) + w).sum()
    assert memory.allocated() - before < 1024
    loss.backward()
    assert w.grad.item() == 512 * 512


def test_a_trained_layer_keeps_its_input_until_backward_passes():
    layer, x = nn.Linear(512, 1), wherry.ones(512, 512)
    before = memory.allocated()
    loss = layer(x + 1).sum()
    assert memory.allocated() - before >= x.nbytes
    loss.backward()
    assert memory.allocated() - before < x.nbytes / 100


def test_backward_reuses_gradients_in_flight():
    y = x = wherry.ones(MIB // 4, requires_grad=True)
    for _ in range(8):
        y = -(y * 2).view(512, 512).view(-1)
    loss = y.sum()
    del y
    before = memory.allocated()
    memory.reset_peak()
    loss.backward()
    assert memory.peak() - before < 1.1 * MIB
    assert x.grad[0].item() == 256


def test_a_tensor_that_python_holds_is_never_reused():
    x = wherry.ones(1000)
    held = [x + 1]
    assert (held[0] * 3)[0].item() == 6
    assert held[0][0].item() == 2


def test_zeros_take_memory_only_when_touched():
    before = memory.allocated()
    x = wherry.zeros(MIB)
    assert memory.allocated() == before
    x[3] = 1
    assert memory.allocated() - before == x.nbytes
    assert x.sum().item() == 1


def test_kept_blocks_never_pass_the_high_water_mark():
    memory.trim()
    before = memory.reserved()
    for size in (1, 3, 2, 5, 4, 8, 7):
        wherry.ones(size * MIB // 4)
    assert memory.reserved() - before <= 8 * MIB
    memory.trim()
    assert memory.reserved() == before


def test_impossible_sizes_are_refused():
    with pytest.raises(MemoryError, match="cannot allocate"):
        wherry.empty(2**20, 2**20)
    with pytest.raises(MemoryError, match="cannot allocate"):
        wherry.ones(1, 1).expand(2**20, 2**20) + 1
    with pytest.raises(RuntimeError, match="overflow"):
        wherry.zeros(2**40, 2**40)
    with pytest.raises(RuntimeError, match="overflow"):
        wherry.ones(1, 1).expand(2**40, 2**40)


def test_ten_thousand_steps_stay_flat(run_python):
    output = run_python("""
        import wherry
        from wherry import memory, nn

        model = nn.Sequential(nn.Linear(16, 32), nn.ReLU(), nn.Linear(32, 4))
        optimizer = wherry.optim.AdamW(model.parameters())
        for step in range(10_000):
            optimizer.zero_grad()
            loss = nn.functional.cross_entropy(model(wherry.randn(8, 16)), wherry.randint(4, (8,)))
            loss.backward()
            optimizer.step()
            if step in (100, 9_999):
                print(memory.allocated(), memory.resident())
    """)
    allocated, resident, allocated_later, resident_later = map(int, output.split())
    assert allocated_later == allocated
    assert resident_later - resident < MIB / 2
