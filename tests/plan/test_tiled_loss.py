"""The loss in tiles gives what the whole one gives."""

import itertools
import json

import pytest
from plan.trials import NO_PASS, assert_same, run

import wherry
import wherry.nn.functional as F
from wherry import nn

BATCH, LENGTH, WIDTH, CLASSES = 3, 14, 8, 101


def plain(logits, target, **settings):
    return F.cross_entropy(logits.flatten(0, 1), target.flatten(), **settings)


def head_job(loss_of=plain, frozen=(), finish=wherry.sum, dtype=None, ignored=slice(5, None, 2)):
    def job():
        head = nn.Linear(WIDTH, CLASSES, dtype=dtype)
        x = wherry.randn(BATCH, LENGTH, WIDTH, dtype=dtype)
        target = wherry.randint(0, CLASSES, (BATCH, LENGTH))
        target[:, ignored] = -100
        leaves = {"x": x, "weight": head.weight, "bias": head.bias}
        trained = [
            t for name, t in leaves.items() if t.requires_grad_(name not in frozen).requires_grad
        ]

        def step():
            loss = loss_of(head(x), target)
            if trained:
                finish(loss).backward()
            return loss

        return step, lambda: [leaf.grad for leaf in trained]

    return job


def check_tiled(job, computed="once", tolerance=2e-5, **options):
    tiled, whole = run(job, **options), run(job, passes=NO_PASS)
    assert_same(tiled, whole, tolerance)
    assert f"the logits are computed {computed}" in tiled.plan.explain()
    return tiled.plan, whole.plan


@pytest.mark.parametrize(
    ("reduction", "smoothing", "weighted", "on_disk"),
    list(itertools.product(["mean", "sum", "none"], [0.0, 0.2], [False, True], [False, True])),
)
def test_every_setting(reduction, smoothing, weighted, on_disk, thresholds, disk_path):
    weight = wherry.linspace(0.5, 2, CLASSES) if weighted else None
    settings = {"reduction": reduction, "label_smoothing": smoothing, "weight": weight}
    job = head_job(lambda logits, target: plain(logits, target, **settings))
    check_tiled(job, "twice" if on_disk else "once", on_disk=on_disk and disk_path)


@pytest.mark.parametrize("frozen", [["x"], ["weight"], ["x", "bias"], ["x", "weight", "bias"]])
def test_frozen_operands(frozen, thresholds):
    check_tiled(head_job(frozen=frozen))


def test_the_logits_never_exist_whole_and_are_computed_once(thresholds):
    plan, _ = check_tiled(head_job())
    logits_bytes = 4 * BATCH * LENGTH * CLASSES
    assert (
        max(row.bytes for row in plan.peak() if row.role in ("activation", "saved"))
        < logits_bytes / 4
    )
    assert plan.recomputed_flops == 0


def test_a_loss_that_scales_its_own_gradient_still_computes_the_logits_once(thresholds):
    check_tiled(head_job(finish=wherry.exp))


def test_row_losses_that_weight_themselves_compute_the_logits_twice(thresholds):
    job = head_job(lambda z, t: plain(z, t, reduction="none"), finish=lambda rows: rows.norm())
    check_tiled(job, "twice")


@pytest.mark.parametrize(
    "loss_of",
    [
        lambda z, t: plain(z[:, :-1], t[:, 1:]),
        lambda z, t: plain(z[..., 2:, :].contiguous(), t[:, 2:].clone()),
        lambda z, t: plain((z * 3)[:, :-1], t[:, 1:], label_smoothing=0.1, reduction="sum"),
        lambda z, t: F.cross_entropy(z.transpose(1, 2), t),
        lambda z, t: plain(0.5 * z.double() / 3, t),
        lambda z, t: plain(z.clone(), t),
    ],
)
def test_usual_spellings_are_tiled(loss_of, thresholds):
    check_tiled(head_job(loss_of))


@pytest.mark.parametrize(("dtype", "tolerance"), [(wherry.float64, 1e-12), (wherry.bfloat16, 2e-2)])
@pytest.mark.parametrize("on_disk", [False, True])
def test_other_dtypes(dtype, tolerance, on_disk, thresholds, disk_path):
    thresholds(tile_bytes=1024)
    computed = "twice" if on_disk else "once"
    check_tiled(head_job(dtype=dtype), computed, tolerance, on_disk=on_disk and disk_path)


def test_all_rows_ignored_gives_nan_and_no_gradient(thresholds):
    loss, _, *gradients = run(head_job(ignored=slice(None))).values
    assert loss != loss
    assert not any(gradient.any() for gradient in gradients)


def test_logits_with_another_use_stay_whole(thresholds):
    job = head_job(lambda z, t: plain(z, t) + z.square().mean())
    outcome = run(job)
    assert_same(outcome, run(job, passes=NO_PASS))
    assert "counted_first" not in outcome.plan.ops()


def test_tiles_of_ignored_rows_cost_no_products(thresholds, tmp_path):
    def flops(ignored):
        step, _ = head_job(ignored=ignored)()
        with wherry.profiler.Profiler(with_flops=True) as profiler:
            wherry.to_static(step)()
        profiler.export(tmp_path / "trace.json")
        events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
        return sum(e["args"].get("Flops", 0) for e in events if e["name"] == "matmul_as")

    # Recording counts the whole products once, and running counts the tiles.
    assert flops(slice(3, None)) < 0.7 * flops(slice(0))
