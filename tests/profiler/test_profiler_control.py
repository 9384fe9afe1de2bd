"""Starting, stopping, scheduling, timing, and the summary."""

import re
import time

import pytest

import wherry
from wherry.profiler import (
    Profiler,
    ProfilerState,
    RecordEvent,
    SortedKeys,
    SummaryView,
    export_chrome_tracing,
    load_profiler_result,
    make_scheduler,
    timed_batches,
)


def steps_in(result):
    names = (event["name"].partition("ProfilerStep#") for event in result.events())
    return [int(number) for _, found, number in names if found]


def run(profiler, steps):
    x = wherry.randn(2)
    with profiler:
        for _ in range(steps):
            x.exp()
            profiler.step()
    return profiler


def test_the_schedulers_states():
    scheduler = make_scheduler(closed=1, ready=1, record=2, repeat=2, skip_first=3)
    assert "".join(str(scheduler(step).value) for step in range(13)) == "0000123012300"
    assert make_scheduler(closed=0, ready=0, record=1)(10**9) is ProfilerState.RECORD_AND_RETURN


@pytest.mark.parametrize(
    ("scheduler", "expected"),
    [
        (None, [[0, 1, 2, 3, 4, 5, 6, 7]]),
        ((2, 5), [[2, 3, 4]]),
        ((0, 1), [[0]]),
        (make_scheduler(closed=1, ready=1, record=2), [[2, 3], [6, 7]]),
        (make_scheduler(closed=0, ready=0, record=4), [[0, 1, 2, 3], [4, 5, 6, 7]]),
        (make_scheduler(closed=0, ready=1, record=5), [[1, 2, 3, 4, 5], [7]]),
        (lambda step: ProfilerState.RECORD if step < 2 else ProfilerState.CLOSED, [[0, 1]]),
    ],
)
def test_each_recording_reaches_on_trace_ready(scheduler, expected):
    seen = []
    profiler = Profiler(scheduler=scheduler, on_trace_ready=lambda p: seen.append(steps_in(p)))
    assert steps_in(run(profiler, 8)) == expected[-1]
    assert seen == expected


def test_export_chrome_tracing_writes_a_file_for_each_recording(tmp_path):
    export = export_chrome_tracing(tmp_path / "new", "worker", use_gzip=True)
    run(Profiler(scheduler=make_scheduler(closed=1, ready=0, record=1), on_trace_ready=export), 4)
    files = sorted((tmp_path / "new").glob("worker_*.json.gz"))
    assert [steps_in(load_profiler_result(file)) for file in files] == [[1], [3]]


def test_an_exception_leaves_a_valid_trace(tmp_path):
    profiler = Profiler(on_trace_ready=export_chrome_tracing(tmp_path))
    with pytest.raises(RuntimeError, match="inner sizes"), profiler, RecordEvent("doomed"):
        wherry.randn(2, 3).exp() @ wherry.randn(4, 5)
    (file,) = tmp_path.iterdir()
    summary = load_profiler_result(file).summary()
    assert "doomed" in summary and "\nexp " in summary


@pytest.mark.parametrize("outer", [{}, {"timer_only": True}, {"scheduler": (5, 6)}])
def test_a_second_profiler_is_refused_and_the_first_goes_on(outer):
    with Profiler(**outer) as first:
        second = Profiler()
        with pytest.raises(RuntimeError, match="running already"):
            second.start()
        second.stop()
        first.step()
    assert steps_in(run(second, 1)) == [0]


def test_a_failing_callback_does_not_leave_the_profiler_on():
    with pytest.raises(ZeroDivisionError):
        run(Profiler(scheduler=(0, 1), on_trace_ready=lambda _: 1 / 0), 2)
    assert steps_in(run(Profiler(), 1)) == [0]


def test_misuse_is_explained():
    profiler = Profiler()
    with pytest.raises(RuntimeError, match="not started"):
        profiler.summary()
    with pytest.raises(RuntimeError, match="call start"):
        profiler.step()
    with profiler, pytest.raises(RuntimeError, match="still recording"):
        profiler.peak()
    for call, message in [
        (lambda: make_scheduler(closed=0, ready=0, record=0), "record must be at least 1"),
        (lambda: Profiler(scheduler=(3, 3)), "first < end"),
        (lambda: Profiler(buffer_size=10), "at least 64 KiB"),
        (lambda: profiler.summary(time_unit="h"), "time_unit"),
        (lambda: profiler.summary(sorted_by="size"), "SortedKeys"),
        (lambda: profiler.summary(views=["gpu"]), "SummaryView"),
        (lambda: profiler.peak("colour"), "cannot group"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


def test_timer_only_gives_reader_cost_batch_cost_and_speed():
    def batches():
        for batch in range(3):
            time.sleep(0.01)
            yield batch

    with Profiler(timer_only=True) as profiler:
        for _ in timed_batches(batches()):
            time.sleep(0.005)
            profiler.step(num_samples=32)
        info = profiler.step_info("images")
        assert profiler.step_info() == ""
        profiler.step()
        assert profiler.step_info().endswith(" steps/s")
    pattern = r"reader_cost: (\S+) s batch_cost: (\S+) s ips: (\S+) images/s"
    reader, batch, speed = map(float, re.fullmatch(pattern, info).groups())
    assert 0.01 <= reader <= batch - 0.005
    assert speed == pytest.approx(32 / batch, rel=0.01)
    assert "batch_cost" in profiler.summary()
    with pytest.raises(RuntimeError, match="timer_only"):
        profiler.peak()


def test_the_summary_agrees_with_the_events(events_of, train_step, profile_of):
    profiler = profile_of(train_step)
    ops = events_of(profiler, "cpu_op")

    def rows(view, **options):
        lines = profiler.summary(views=view, time_unit="ns", **options).splitlines()
        return [line.split() for line in lines[2:]]

    for name, calls, total, _, longest, shortest, *_ in rows(SummaryView.OperatorView):
        times = [round(op["dur"] * 1000) for op in ops if op["name"] == name]
        expected = [len(times), sum(times), max(times), min(times)]
        assert list(map(int, (calls, total, longest, shortest))) == expected
    for key, column, descending in [
        (SortedKeys.CPUTotal, 2, True),
        (SortedKeys.CPUAvg, 3, True),
        (SortedKeys.CPUMax, 4, True),
        (SortedKeys.CPUMin, 5, False),
    ]:
        values = [int(row[column]) for row in rows("operator", sorted_by=key)]
        assert values == sorted(values, reverse=descending)
    phases = {row[0]: row for row in rows(SummaryView.ModelView)}
    assert list(phases) == ["Forward", "Backward", "Optimization", "Others"]
    backward = sum(round(op["dur"] * 1000) for op in ops if op["args"]["Phase"] == "backward")
    assert int(phases["Backward"][2]) == backward
    assert rows(SummaryView.OverView)[0][:2] == ["ProfilerStep", "3"]
    assert {"up", "down"} <= {row[0] for row in rows("module")}
    assert "float32[256, 64], float32[512, 64]" in profiler.summary(views="shape")
    assert "optimizer state" in profiler.summary(views=SummaryView.MemoryView)
