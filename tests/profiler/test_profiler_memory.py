"""Who holds the peak, and what grows."""

import collections
import inspect
import json

import pytest

import wherry
from wherry.profiler import Profiler


def next_line():
    return f"test_profiler_memory.py:{inspect.currentframe().f_back.f_lineno + 1}"


@pytest.mark.parametrize("static", [False, True])
def test_tensor_rows_add_up_to_the_peak(static, train_step, profile_of):
    profiler = profile_of(wherry.to_static(train_step) if static else train_step)
    rows = profiler.peak()
    assert rows.tensors().total == wherry.memory.peak()
    assert all(row.op or row.role != "scratch" for row in rows)
    for by in ("module", "role", "line", "op"):
        grouped = profiler.peak(by)
        assert (grouped.total, grouped.tensors().total) == (rows.total, wherry.memory.peak())
    assert {"parameter", "optimizer state", "not tensors"} <= {row.role for row in rows}


def test_rows_say_who_made_a_tensor_and_who_keeps_it():
    model = wherry.nn.Sequential(wherry.nn.Linear(8, 1000), wherry.nn.GELU())
    x = wherry.randn(333, 8)
    with Profiler() as profiler:
        line = next_line()
        loss = model(x).sum()
        wherry.randn(1 << 20)
        del loss
    (saved,) = (row for row in profiler.peak() if row.shape == (333, 1000))
    assert (saved.bytes, saved.dtype, saved.role) == (333 * 4000, "float32", "saved")
    assert (saved.op, saved.saved_for, saved.module) == ("linear", "gelu", "0")
    assert saved.source.endswith(line) and line in str(profiler.peak())
    (weight,) = (row for row in profiler.peak() if row.shape == (1000, 8))
    assert weight.role == "parameter" and weight.module.startswith("0")


def test_a_row_has_the_role_that_it_had_at_the_peak():
    x = wherry.randn(777, requires_grad=True)
    with Profiler() as profiler:
        y = x + 1
        wherry.randn(1 << 20)
        kept = y.sin()
    assert kept.requires_grad
    assert [row.role for row in profiler.peak() if row.op == "add"] == ["activation"]


@pytest.mark.parametrize("mode", ["eager", "static"])
def test_all_rows_add_up_to_the_process(mode, run_python):
    code = """
        import json, sys
        import numpy, wherry
        from wherry import nn
        ballast = numpy.ones(40 << 20, numpy.uint8)
        model = nn.Sequential(nn.Linear(16, 1024), nn.GELU(), nn.Linear(1024, 16))
        x = wherry.randn(8192, 16)
        step = lambda: model(x).sum().backward()
        if sys.argv[1] == "static":
            step = wherry.to_static(step)
        with wherry.profiler.Profiler() as profiler:
            for _ in range(2):
                step()
                profiler.step()
        resident = wherry.memory.resident_peak()
        rows = profiler.peak()
        print(json.dumps([resident, rows.total, [r.bytes for r in rows if r.op == "heap"]]))
    """
    resident, total, (heap,) = json.loads(run_python(code, mode))
    assert total == pytest.approx(resident, rel=0.05)
    assert heap > 40 << 20


def test_a_list_of_losses_is_named_with_its_line():
    layer, x = wherry.nn.Linear(8, 100), wherry.randn(50, 8)
    losses = []
    with Profiler() as profiler:
        for _ in range(6):
            line = next_line()
            hidden = layer(x)
            loss_line = next_line()
            losses.append(hidden.sin().sum())
            profiler.step()
    graph, loss = profiler.growth()
    assert (graph.bytes_per_step, graph.count, graph.steps) == (50 * 400, 5, 5)
    assert (graph.role, graph.op, graph.saved_for) == ("saved", "linear", "sin")
    assert graph.source.endswith(line) and loss.source.endswith(loss_line)
    assert line in profiler.summary(views="memory")


def test_a_tensor_that_gets_longer_is_growth():
    history = wherry.randn(10)
    with Profiler() as profiler:
        for _ in range(4):
            history = wherry.cat([history, history[:10]])
            profiler.step()
    assert [(row.op, row.bytes_per_step) for row in profiler.growth()] == [("cat", 40)]


def test_steady_training_and_a_full_cache_are_not_growth(train_step):
    recent = collections.deque(maxlen=3)
    with Profiler() as profiler:
        for _ in range(10):
            recent.append(train_step())
            profiler.step()
    assert profiler.growth() == []


def test_a_budget_counts_the_buffers_for_the_step_about_to_run():
    x = wherry.randn(4)

    def chain():
        y = x
        for _ in range(2000):
            y = y.sin()
        return y

    with Profiler() as profiler:
        wherry.to_static(chain).plan()
    (own,) = (row.bytes for row in profiler.peak() if row.op == "profiler")
    assert own >= 2000 * 512


@pytest.mark.parametrize("static", [False, True])
def test_a_slice_that_the_program_keeps_is_named_as_the_holder(static):
    layer, x, kept = wherry.nn.Linear(8, 100), wherry.randn(50, 8), []

    def step():
        hidden = layer(x)
        hidden.sin().sum().backward()
        line = next_line()
        kept.append(hidden.detach()[0])
        return line

    with Profiler() as profiler:
        for _ in range(5):
            line = (wherry.to_static(step) if static else step)()
            profiler.step()
    (growth,) = profiler.growth()
    assert (growth.bytes_per_step, growth.role, growth.saved_for) == (50 * 400, "activation", "")
    assert growth.held_by.startswith("select at") and growth.held_by.endswith(line)
    assert growth.held_by in str(growth) and growth.held_by in str(profiler.peak())
