"""A run that looks after itself: its best weights, its time limit and its checkpoints."""

import json
import os
import signal
from itertools import count

import pytest

from wherry import checkpoint
from wherry.finetune import DataOptions, Interrupted, Job
from wherry.finetune.output.curves import MAX_POINTS, Curves
from wherry.finetune.training import loop


@pytest.fixture
def overfitting(tmp_path):
    """The held-out text has the letters of the training text, in another order."""
    (tmp_path / "train.txt").write_text("abcdefgh" * 16)
    (tmp_path / "held.txt").write_text("hfdbgeca" * 4)
    data = DataOptions(tmp_path / "train.txt", eval_data=tmp_path / "held.txt")
    return {"data": data, "steps": 30, "lr": 0.01, "precision": "fp32"}


def held_out_losses(folder):
    rows = map(json.loads, (folder / "log.jsonl").read_text().splitlines())
    return {row["step"]: row["eval_loss"] for row in rows if "eval_loss" in row}


def test_keep_best_saves_the_best_weights_across_a_resume(train, overfitting, tmp_path):
    with pytest.raises(Interrupted):
        train(
            after_step=lambda step: step == 25 and os.kill(os.getpid(), signal.SIGTERM),
            keep="best",
            **overfitting,
        )
    result = train(keep="best", resume=True, **overfitting).result
    losses = held_out_losses(tmp_path / "out")
    assert 0 < result.kept_step == min(losses, key=losses.get) < 25
    assert result.eval_loss_after == losses[result.kept_step] < losses[30]
    again = train("again", **overfitting | {"model": result.out, "steps": 0}).result
    assert again.eval_loss_before == pytest.approx(result.eval_loss_after, abs=1e-5)
    assert not list((tmp_path / "out").glob("checkpoint*"))


def test_last_weights_that_are_clearly_worse_get_a_warning(train, overfitting):
    (note,) = train(eval_every=3, **overfitting).notes
    assert "the last weights are worse" in note and "--keep best" in note
    assert train(eval_every=3).notes == []


def test_keep_best_needs_held_out_data(train):
    with pytest.raises(ValueError, match="--keep best needs held-out"):
        train(keep="best", held_out=0)


@pytest.fixture
def clock(monkeypatch):
    """A clock that moves only when it is told to."""
    now = [0.0]
    monkeypatch.setattr("time.monotonic", lambda: now[0])
    return lambda seconds: now.__setitem__(0, now[0] + seconds)


def test_time_fits_the_whole_schedule_to_the_clock(train, clock):
    run = train(after_step=lambda _: clock(60), steps=None, time="30m", lr=0.01)
    rates = [step.lr for step in run.steps]
    assert run.result.steps == 29
    assert (max(rates), rates[-1]) == pytest.approx((0.01, 0.001))
    assert train(after_step=lambda _: clock(60), steps=5, time="1h30m").result.steps == 5


def test_time_counts_what_was_spent_before_a_resume(train, clock):
    def after_step(step):
        clock(60)
        if step == 10:
            os.kill(os.getpid(), signal.SIGTERM)

    with pytest.raises(Interrupted):
        train(after_step=after_step, steps=None, time="30m")
    assert train(after_step=after_step, steps=None, time="30m", resume=True).result.steps == 29


@pytest.mark.parametrize("duration", ["soon", "0s", "-5m", "1:30"])
def test_bad_durations(duration):
    with pytest.raises(ValueError, match="--time must be a time such as"):
        Job(time=duration)


@pytest.mark.parametrize(("takes", "expected"), [(1, [3, 6, 9]), (30, [3, 10])])
def test_checkpoints_follow_the_clock_and_take_a_fiftieth_of_it(
    train, clock, tmp_path, monkeypatch, takes, expected
):
    saved, save = [], checkpoint.save

    def timed_save(*arguments, extra, frozen):
        saved.append(extra["step"])
        clock(takes)
        save(*arguments, extra=extra, frozen=frozen)

    monkeypatch.setattr(checkpoint, "save", timed_save)
    train(after_step=lambda _: clock(0.4 * loop.CHECKPOINT_SECONDS), steps=10)
    assert saved == expected
    assert not (tmp_path / "out/checkpoint").exists()


def test_the_plot_does_not_grow_with_the_steps_nor_read_the_log(tmp_path):
    with Curves(tmp_path, None, tensorboard=False) as curves:
        for step, _ in zip(count(1), range(5 * MAX_POINTS)):
            curves.add({"step": step, "loss": 1 / step})
        (tmp_path / "log.jsonl").unlink()
        curves.plot()
    assert MAX_POINTS / 2 <= (tmp_path / "loss.svg").read_text().count(",") <= MAX_POINTS
