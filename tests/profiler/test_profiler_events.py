"""What a recording holds."""

import inspect
import threading
from collections import Counter

import pytest

import wherry
from wherry.profiler import Profiler, RecordEvent, TracerEventType


def inside(inner, outer):
    slack = 1e-4
    return (
        inner["tid"] == outer["tid"]
        and outer["ts"] <= inner["ts"]
        and inner["ts"] + inner.get("dur", 0) <= outer["ts"] + outer["dur"] + slack
    )


def arrows(events, name):
    """The ops at the two ends of each flow."""
    ops = [e for e in events if e.get("cat") == "cpu_op"]
    ends = {}
    for flow in (e for e in events if e.get("cat") == name):
        (op,) = (op for op in ops if inside(flow, op))
        ends.setdefault(flow["id"], {})[flow["ph"]] = op
    return [(pair["s"], pair["f"]) for pair in ends.values()]


def test_an_op_has_shapes_flops_a_line_and_two_children(events_of):
    a, b = wherry.randn(8, 16), wherry.randn(4, 16)
    with Profiler() as profiler:
        line = inspect.currentframe().f_lineno + 1
        wherry.nn.functional.linear(a, b)
    events = events_of(profiler)
    (op,) = (e for e in events if e.get("cat") == "cpu_op")
    args = op["args"]
    assert args["Input Dims"][:3] == [[8, 16], [4, 16], []] and args["Output Dims"] == [[8, 4]]
    assert args["Input type"][:3] == ["float32", "float32", ""]
    assert args["Flops"] == 2 * 8 * 16 * 4
    assert args["Source"].endswith(f"test_profiler_events.py:{line}")
    infer, kernel = (e for e in events if e["name"].startswith(op["name"] + "::"))
    assert (infer["cat"], kernel["cat"]) == ("cpu_infer", "cpu_kernel")
    assert inside(infer, op) and inside(kernel, op) and infer["ts"] < kernel["ts"]


def test_lists_and_attributes_are_recorded(events_of):
    parts = [wherry.randn(2, n) for n in (1, 2, 3)]
    with Profiler() as profiler:
        joined = wherry.cat(parts, dim=1)
        wherry.nn.functional.leaky_relu(joined, float("-inf"))
    cat, leaky = (op["args"] for op in events_of(profiler, "cpu_op"))
    assert cat["Input Dims"] == [[2, 1], [2, 2], [2, 3]]
    assert cat["Attributes"] == {"dim": 1}
    assert list(leaky["Attributes"].values()) == ["-inf"]


def test_what_is_switched_off_is_absent(events_of, train_step, profile_of):
    profiler = profile_of(train_step, record_shapes=False, with_flops=False, profile_memory=False)
    assert events_of(profiler, "cpu_op")
    for event in events_of(profiler):
        assert event["name"] != "[memory]"
        assert not {"Input Dims", "Flops"} & event.get("args", {}).keys()
    with pytest.raises(RuntimeError, match="profile_memory=True"):
        profiler.peak()
    assert "record_shapes=True" in profiler.summary()


def test_a_backward_op_links_to_its_forward_op(events_of, train_step, profile_of):
    events = events_of(profile_of(train_step, steps=1))
    phases = {e["args"]["Phase"] for e in events if e.get("cat") == "cpu_op"}
    assert phases == {"forward", "backward", "optimizer"}
    links = arrows(events, "fwdbwd")
    assert ("gelu", "gelu_backward") in [(a["name"], b["name"]) for a, b in links]
    for forward, backward in links:
        assert (forward["args"]["Phase"], backward["args"]["Phase"]) == ("forward", "backward")
        for key in ("Sequence number", "Source", "Module"):
            assert forward["args"].get(key) == backward["args"].get(key)


def test_static_mode_links_inference_to_the_kernel(events_of, train_step, profile_of):
    profiler = profile_of(wherry.to_static(train_step), steps=2)
    events = events_of(profiler)
    links = arrows(events, "node")
    assert Counter(ran["name"] for _, ran in links)["gelu_backward"] == 2
    for recorded, ran in links:
        assert recorded["args"]["Node"] == ran["args"]["Node"]
        assert recorded["args"]["Deferred"] and recorded["args"]["Kernel ns"] == 0
        assert ran["args"]["Kernel ns"] > 0 and ran["args"]["Infer ns"] == 0
    assert arrows(events, "fwdbwd")
    table = profiler.summary(views="operator").splitlines()
    assert [row.split()[1] for row in table if row.startswith("gelu_backward")] == ["2"]


def test_recomputed_ops_are_marked(events_of, profile_of):
    layers = [m for _ in range(6) for m in (wherry.nn.Linear(64, 64), wherry.nn.GELU())]
    model, x = wherry.nn.Sequential(*layers), wherry.randn(16_384, 64)
    profiler = profile_of(wherry.to_static(lambda: model(x).sum().backward()), steps=1)
    again = [op for op in events_of(profiler, "cpu_op") if op["args"].get("Recomputed")]
    assert "gelu" in {op["name"] for op in again}
    assert "recomputed" in profiler.summary(views="operator")


def test_memory_events_carry_the_allocators_totals(events_of, train_step, profile_of):
    events = events_of(profile_of(train_step))
    total = sum(e["args"]["Bytes"] for e in events if e["name"] == "[resident]")
    changes = [e["args"] for e in events if e["name"] == "[memory]"]
    for change in changes:
        total += change["Bytes"]
        assert change["Total Allocated"] == total <= change["Total Reserved"]
    assert total == wherry.memory.allocated()
    counters = [e["args"]["allocated"] for e in events if e["ph"] == "C"]
    assert max(counters) == wherry.memory.peak()


def test_every_thread_is_recorded(events_of):
    x = wherry.randn(4)

    @RecordEvent("work")
    def work():
        for _ in range(50):
            x.exp()

    with Profiler() as profiler:
        threads = [threading.Thread(target=work) for _ in range(4)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    ids = [thread.native_id for thread in threads]
    assert Counter(op["tid"] for op in events_of(profiler, "cpu_op")) == dict.fromkeys(ids, 50)
    rows = profiler.summary(views="user", thread_sep=True).splitlines()[2:]
    assert sorted(row.split()[:3] for row in rows) == sorted([str(i), "work", "1"] for i in ids)


def test_record_event_in_all_its_forms(events_of):
    @RecordEvent("recursive")
    def count_down(n):
        return n and count_down(n - 1) + 1

    manual = RecordEvent("manual", TracerEventType.Forward)
    with RecordEvent("before"):
        pass
    manual.begin()
    with Profiler() as profiler:
        with RecordEvent("outer"):
            assert count_down(1) == 1
        manual.end()
    inner, middle, outer, early, step = events_of(profiler, "user_annotation")
    assert inside(inner, middle) and inside(middle, outer) and inside(outer, step)
    assert (inner["name"], outer["name"], step["name"]) == ("recursive", "outer", "ProfilerStep#0")
    assert (early["name"], early["ts"], early["args"]) == ("manual", 0, {"Type": "Forward"})
    with pytest.raises(RuntimeError, match="no begin"):
        manual.end()
    with pytest.raises(TypeError, match="must be a str"):
        RecordEvent(count_down)


def test_odd_names_survive(events_of, odd_profile, odd_names):
    assert [e["name"] for e in events_of(odd_profile, "user_annotation")][:-1] == odd_names
    assert set(odd_names) <= {op["args"].get("Module") for op in events_of(odd_profile, "cpu_op")}
    assert odd_profile.summary().replace("\n", "").isprintable()


def test_names_with_no_utf8_form_or_no_end(events_of):
    with Profiler() as profiler, RecordEvent("x" + "🚣" * 5000), RecordEvent("bad\udcff"):
        pass
    names = [e["name"] for e in events_of(profiler, "user_annotation")]
    assert names[:2] == ["bad\\udcff", "x" + "🚣" * 1023]


def test_full_buffers_drop_events_and_say_so(events_of):
    x = wherry.randn(4)
    wherry.memory.reset_peak()
    with Profiler(buffer_size=64 << 10) as profiler:
        for _ in range(5000):
            x.exp()
        late = wherry.randn(1 << 20)
    recorded = len(events_of(profiler, "cpu_op"))
    assert 100 < recorded < 5000
    assert profiler.dropped_events == pytest.approx(3 * (5000 - recorded), abs=10)
    assert f"{profiler.dropped_events:,} events were dropped" in profiler.summary()
    assert profiler.peak().tensors().total == wherry.memory.peak()
    assert late.nbytes in [row.bytes for row in profiler.peak()]
