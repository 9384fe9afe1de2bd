"""Each pass, alone and with the others, against the plan with none."""

import re

import pytest
from plan.graph_shapes import SHAPES
from plan.trials import NO_PASS, assert_same, only, run, smallest_room, training

import wherry
import wherry.nn.functional as F
from wherry import _C, nn


def stack(depth=8, width=32, batch=64, clip=None, middle=nn.GELU, optimizer=None):
    def job():
        blocks = nn.ModuleList(
            nn.Sequential(nn.Linear(width, 2 * width), middle(), nn.Linear(2 * width, width))
            for _ in range(depth)
        )
        inputs = wherry.randn(batch, width)

        def loss():
            x = inputs
            for block in blocks:
                x = x + block(x)
            return x.square().mean() / 10

        return training(blocks, loss, optimizer and optimizer(blocks.parameters()), clip)

    return job


@pytest.mark.parametrize("name", ["order", "recompute", "reuse", "pack"])
def test_a_pass_saves_memory_and_changes_no_bit(name, thresholds):
    # Early updates save gradients, which hold the peak of a small batch. The rest save activations.
    job = stack(batch=16 if name == "order" else 256)
    with_it = run(job, passes=only(name, "pack"))
    without = run(job, passes=only() if name == "pack" else only("pack"))
    assert_same(with_it, without, 0)
    assert with_it.plan.arena_bytes < without.plan.arena_bytes


def test_sums_fold_into_products(thresholds):
    fused, plain = run(stack(), passes=only("fuse")), run(stack(), passes=NO_PASS)
    assert_same(fused, plain)
    assert fused.plan.ops().count("add") <= plain.plan.ops().count("add") - 8


def test_a_scaled_sum_does_not_take_the_plan_of_a_plain_one(thresholds):
    x, weight = wherry.randn(8, 8), wherry.randn(8, 8)
    step = wherry.to_static(lambda alpha: wherry.add(x, x @ weight, alpha=alpha))
    for alpha in (1, 3, 1):
        assert wherry.allclose(step(alpha), x + alpha * (x @ weight), atol=1e-5)


def test_clipping_folds_into_the_update(thresholds):
    fused, plain = run(stack(clip=0.01)), run(stack(clip=0.01), passes=NO_PASS)
    assert_same(fused, plain)
    assert fused.plan.ops().count("mul") <= plain.plan.ops().count("mul") - 32


def test_a_copy_is_left_out_unless_its_original_changes():
    def step(x):
        needless, needed = (x * 2).clone(), x.clone()
        x.add_(1)
        return needless + needed

    static = wherry.to_static(step, verify=True)
    assert static(wherry.ones(3)).tolist() == [3, 3, 3]
    assert static.last_plan.ops().count("cast") == 1


def test_a_parameter_is_updated_before_backward_ends(thresholds):
    ops = run(stack()).plan.ops()
    assert "gelu_backward" in ops[ops.index("momentum_update") :]


@pytest.mark.parametrize("middle", [lambda: nn.Dropout(0.5), lambda: nn.BatchNorm1d(64)])
def test_recomputing_keeps_masks_and_moves_statistics_once(middle, thresholds):
    job, passes = stack(middle=middle), {"fuse": False}
    oracle = run(job, passes=NO_PASS)
    thresholds(room_bytes=smallest_room(job, thresholds, passes=passes))
    tight = run(job, passes=passes)
    assert_same(tight, oracle, 0)
    assert re.search(r"(dropout|batch_norm) runs again", tight.plan.explain())


def test_less_room_costs_more_arithmetic(thresholds):
    job = stack(depth=16, batch=512)
    free = run(job, steps=1).plan
    flops = [free.flops]
    for share in (0.8, 0.6, 0.45):
        thresholds(room_bytes=int(share * free.arena_bytes))
        flops.append(run(job, steps=1).plan.flops)
    assert flops == sorted(set(flops))
    assert flops[1] < 1.1 * free.flops


def test_gradients_that_cannot_wait_for_the_clip_are_made_twice(thresholds):
    job = stack(depth=16, width=128, batch=96, clip=0.01)
    gradient_bytes = 16 * 4 * 4 * 128 * 128
    oracle = run(job, passes=NO_PASS)
    thresholds(room_bytes=gradient_bytes * 2 // 3)
    tight = run(job)
    assert_same(tight, oracle)
    assert "cannot wait for the clip" in tight.plan.explain()


@pytest.mark.parametrize("shape", SHAPES)
def test_other_shapes_of_graph_train_in_half_the_memory(shape, thresholds):
    oracle = run(shape, passes=only("pack"))
    _C.set_plan_thresholds(redo_bytes=4096, room_bytes=oracle.plan.arena_bytes // 2)
    assert_same(run(shape), oracle)


def test_explain_gives_a_verdict_and_a_line_for_every_permission():
    def step(x):
        a = x.exp()
        b = a.sin()
        return F.relu(a * b).t().tanh().sum(), b

    text = wherry.to_static(step).plan(wherry.ones(4, 4)).explain()
    first = step.__code__.co_firstlineno
    assert f"py:{first + 1}: exp: out on x: not taken: the input belongs to the caller" in text
    assert re.search(
        rf"sin: out on x: not taken: the input is read later, by mul at \S+:{first + 3}", text
    )
    assert "mul: out on a: taken" in text
    assert "mul: out on b: not taken: the input escapes" in text
    assert re.search(rf"escapes\n.*py:{first + 2}: activation from sin, 64 B: returned", text)


def test_the_peak_names_its_holders():
    plan = run(stack(), steps=1).plan
    rows = plan.peak()
    assert rows.total == plan.peak_bytes
    assert sum(row.bytes for row in rows if row.role == "parameter") == 8 * 4 * (4 * 32 * 32 + 96)
    saved = [row for row in rows if row.role == "saved" and row.op == "linear"]
    assert len(saved) >= 8
    assert all("test_passes.py:" in row.source for row in saved)
