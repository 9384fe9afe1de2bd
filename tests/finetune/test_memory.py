"""An accepted job finishes inside its budget."""

import subprocess
import sys
from pathlib import Path

import pytest
from support.processes import named_minimum

import wherry
from wherry.jit.replay import Replays

RANDOM_JOBS = Path(__file__).parents[2] / "benchmarks/studies/random_jobs.py"


# Jobs 31 and 172 are profiled, which takes memory of its own.
@pytest.mark.parametrize(
    ("first", "jobs"), [(0, 3), (31, 1), (172, 1), pytest.param(3, 20, marks=pytest.mark.slow)]
)
def test_random_jobs_finish_inside_the_minimum_that_they_name(disk_path, first, jobs):
    words = [sys.executable, RANDOM_JOBS, "--first", first, "--jobs", jobs, "--scratch", disk_path]
    done = subprocess.run(list(map(str, words)), capture_output=True, text=True)
    assert f"{jobs} of {jobs} finished" in done.stdout, done.stdout + done.stderr


def test_memory_is_flat_in_accumulation(large_model, text):
    flags = ("--model", large_model, "--data", text, "--steps", 2, "--batch", 1, "--length", 64)
    few, many = (named_minimum(*flags, "--accumulate", count) for count in (2, 32))
    assert many <= few + 2


def test_a_size_that_does_not_fit_is_padded_to_a_checked_one(train, chats, monkeypatch):
    job = {"data": chats, "length": 64, "steps": 24, "batch": 2, "precision": "fp32"}
    tight = train("a", **job)
    checked, plan, call = set(), Replays.plan, Replays.__call__

    def shape(inputs):
        return len(inputs[0].tokens), len(inputs[1])

    def planning(self, inputs, *more):
        checked.add(shape(inputs))
        return plan(self, inputs, *more)

    def refusing(self, inputs, *more):
        if more and shape(inputs) not in checked:
            raise wherry.BudgetError("it does not fit")
        return call(self, inputs, *more)

    monkeypatch.setattr(Replays, "plan", planning)
    monkeypatch.setattr(Replays, "__call__", refusing)
    padded = train("b", **job)
    assert padded.losses == pytest.approx(tight.losses, abs=1e-4)
    assert sum(s.positions for s in padded.steps) > sum(s.positions for s in tight.steps)


def test_offload_may_lie_inside_out(train, disk_path):
    (disk_path / "out/scratch").mkdir(parents=True)
    train(disk_path / "out", steps=1, offload=disk_path / "out/scratch")
    assert (disk_path / "out/model.safetensors").is_file()
