"""Traces on disk: what comes back, what is refused, and other programs as readers."""

import gzip
import json
import os
import random
import shutil

import pytest

from wherry.cli import main
from wherry.profiler import TraceError, load_profiler_result, trace_file


def answers(result):
    return result.summary(time_unit="ns"), result.peak(), result.growth()


@pytest.mark.parametrize("name", ["trace.json", "trace.json.gz"])
def test_a_loaded_trace_gives_the_same_answers(name, tmp_path, train_step, profile_of):
    losses = []
    profiler = profile_of(lambda: losses.append(train_step()))
    profiler.export(tmp_path / name)
    assert ((tmp_path / name).read_bytes()[:2] == b"\x1f\x8b") == name.endswith(".gz")
    loaded = load_profiler_result(tmp_path / name)
    assert loaded.growth() and answers(loaded) == answers(profiler)
    loaded.export(tmp_path / name)
    assert answers(load_profiler_result(tmp_path / name)) == answers(profiler)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_trace_that_another_tool_saved_again(encoding, tmp_path, odd_profile, monkeypatch):
    path = tmp_path / "trace.json"
    odd_profile.export(path)
    text = json.dumps(json.loads(path.read_bytes()), indent=1, sort_keys=True, ensure_ascii=False)
    path.write_text(text, encoding, newline="\r\n")
    monkeypatch.setattr(trace_file, "_PIECE", 7)
    assert answers(load_profiler_result(path)) == answers(odd_profile)


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_trace_cut_anywhere_is_called_truncated(pack, trace_path):
    whole = pack(trace_path.read_bytes().rstrip())
    for size in [2, 30, len(whole) - 1, *random.Random(0).sample(range(2, len(whole)), 20)]:
        trace_path.write_bytes(whole[:size])
        with pytest.raises(TraceError, match="trace.json is truncated"):
            load_profiler_result(trace_path)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "it is empty"),
        (b"<html>", "not a wherry trace"),
        (b"\x89PNG\r\n\x1a\n\xff\xfe", "not a wherry trace"),
        (b'[{"ph": "X"}]', "not a wherry trace"),
        (b'{"schemaVersion": 1, "traceEvents": [{"ph": "X"}]}', "not a wherry trace"),
        (b'{"wherry": {"version": 2}}', "version 2.*upgrade"),
        (b'{"wherry": {"version": "1"}}', "not a count"),
        (b'{"wherry": []}', "not one object"),
        (b'{"wherry": ' + b"[" * 100_000, "nested too deeply"),
        (b'{"wherry": "' + b"x" * (18 << 20) + b'"}', "over 16 MiB"),
        (b"\x1f\x8bno gzip data", "damaged"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_files_that_are_refused(content, message, tmp_path):
    (tmp_path / "file").write_bytes(content)
    with pytest.raises(TraceError, match=message):
        load_profiler_result(tmp_path / "file")


def test_the_size_limit_counts_unpacked_bytes(trace_path):
    for content in (trace_path.read_bytes(), gzip.compress(b"{" + b" " * (4 << 20))):
        trace_path.write_bytes(content)
        with pytest.raises(TraceError, match="too large"):
            load_profiler_result(trace_path, max_bytes=20_000)


def test_a_wrong_value_is_an_error_or_harmless(tmp_path, train_step, profile_of):
    path = tmp_path / "trace.json"
    profile_of(train_step, steps=1).export(path)
    text, rng, refused = path.read_text(), random.Random(0), 0
    for _ in range(60):
        trace = json.loads(text)
        target = rng.choice([trace["wherry"], *trace["wherryPeak"], *trace["traceEvents"]])
        target = rng.choice([target, target.get("args") or target])
        wrong = rng.choice([None, "x", -1, 1e300, 10**30, float("nan"), [[]], {}])
        target[rng.choice(list(target))] = wrong
        path.write_text(json.dumps(trace))
        try:
            result = load_profiler_result(path)
        except TraceError:
            refused += 1
        else:
            assert "Operators" in result.summary()
    assert refused > 10


def test_a_failed_export_names_the_file(tmp_path, odd_profile):
    with pytest.raises(FileNotFoundError, match="missing/trace.json"):
        odd_profile.export(tmp_path / "missing" / "trace.json")
    with pytest.raises(IsADirectoryError):
        odd_profile.export(tmp_path)
    assert list(tmp_path.iterdir()) == []


def test_wherry_report(trace_path, capsys):
    assert main(["report", str(trace_path), "--summary"]) == 0
    assert "gelu_backward" in capsys.readouterr().out
    assert trace_path.with_suffix(".html").read_text("utf-8").startswith("<!doctype html>")
    assert main(["report", str(trace_path), "-o", str(trace_path)]) == 1
    assert main(["report", str(trace_path.with_suffix(".html"))]) == 1
    assert main(["report", str(trace_path.parent)]) == 1
    errors = capsys.readouterr().err.splitlines()
    for error, cause in zip(errors, ["itself", "not a wherry trace", "regular"], strict=True):
        assert cause in error


@pytest.mark.slow
def test_holistic_trace_analysis_reads_it(trace_path):
    analysis = pytest.importorskip("hta.trace_analysis")
    read = analysis.TraceAnalysis(trace_dir=str(trace_path.parent), include_last_profiler_step=True)
    assert read.get_profiler_steps() == [0, 1, 2]
    events, symbols = read.t.get_trace(0), read.t.symbol_table.get_sym_id_map()
    assert list(events[events["name"] == symbols["gelu_backward"]]["iteration"]) == [0, 1, 2]


@pytest.mark.slow
def test_perfetto_reads_it(trace_path):
    perfetto = pytest.importorskip("perfetto.trace_processor")
    program = os.environ.get("TRACE_PROCESSOR") or shutil.which("trace_processor_shell")
    if program is None:
        pytest.skip("set TRACE_PROCESSOR to Perfetto's trace_processor_shell")
    events = json.loads(trace_path.read_bytes())["traceEvents"]
    config = perfetto.TraceProcessorConfig(bin_path=program)
    with perfetto.TraceProcessor(trace=str(trace_path), config=config) as processor:

        def count(rows):
            return next(iter(processor.query(f"select count(*) as n from {rows}"))).n

        assert count("stats where value > 0 and severity in ('error', 'data_loss')") == 0
        assert count("slice") == sum(event["ph"] in "Xi" for event in events)
        assert count("flow") == sum(event["ph"] == "s" for event in events)
