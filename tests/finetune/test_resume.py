"""Stopping, by choice and by force, and going on."""

import json
import os
import random
import signal
import time

import pytest
from model_folders import write_model

from wherry import checkpoint
from wherry.finetune import Interrupted


def send(*signals, at):
    def after_step(step):
        for number in signals if step == at else ():
            os.kill(os.getpid(), number)

    return after_step


def weights(folder):
    return (folder / "model.safetensors").read_bytes()


@pytest.mark.parametrize(
    ("number", "options"),
    [
        (signal.SIGINT, {}),
        (signal.SIGTERM, {"lora": 4}),
        (signal.SIGTERM, {"optimizer": "adamw8bit"}),
    ],
)
def test_signal_saves_and_resuming_is_bit_identical(train, tmp_path, number, options):
    unbroken = train("a", dropout=0.1, **options)
    handler = signal.getsignal(number)
    with pytest.raises(Interrupted, match="after step 2.*--resume"):
        train("b", send(number, at=2), dropout=0.1, **options)
    assert signal.getsignal(number) is handler
    with pytest.raises(FileExistsError, match="--resume .* --restart"):
        train("b")
    resumed = train("b", dropout=0.1, resume=True, **options)
    assert resumed.losses == unbroken.losses[2:]
    assert resumed.result.eval_loss_before == unbroken.result.eval_loss_before
    assert weights(tmp_path / "a") == weights(tmp_path / "b")


def test_second_signal_exits_at_once(train, tmp_path):
    with pytest.raises(KeyboardInterrupt) as caught:
        train(after_step=send(signal.SIGINT, signal.SIGINT, at=3), save_every=2)
    assert not isinstance(caught.value, Interrupted)
    assert checkpoint.peek(tmp_path / "out/checkpoint")["step"] == 2
    assert len(train(restart=True).steps) == 6


def test_repeated_sigterm_still_saves(train):
    with pytest.raises(Interrupted, match="after step 3"):
        train(after_step=send(signal.SIGTERM, signal.SIGTERM, at=3))


def test_resume_says_what_differs(train, chats, tmp_path):
    train(steps=2, save_every=1)
    other = write_model(tmp_path / "other", "gpt2")
    for options, message in [
        ({"data": chats, "length": 64}, "the data differs(.|\n)*--length was 32, and is now 64"),
        ({"model": other}, "the model was tiny.*width was 64, and is now 32"),
        ({"seed": 1, "lora": 2}, "--seed was 0, and is now 1\n  --lora was not set"),
        ({"steps": 1}, "at step 2, past the 1 steps"),
    ]:
        with pytest.raises(checkpoint.CheckpointError, match=message):
            train(resume=True, **options)
    longer = train(steps=4, resume=True, batch=2, accumulate=2)
    assert [step.step for step in longer.steps] == [3, 4]
    assert "--steps was 2, and is now 4" in longer.notes


def test_a_new_weight_decay_applies_after_resuming(train):
    for out in "ab":
        train(out, steps=2, save_every=2)
    assert train("a", resume=True).losses[-1] < train("b", resume=True, weight_decay=50).losses[-1]


def test_resume_notices_other_weights_of_the_same_shape(train):
    trained = train("first", steps=1).result.out
    train(steps=1, save_every=1)
    with pytest.raises(checkpoint.CheckpointError, match="it has other weights"):
        train(model=trained, resume=True)


def test_resuming_a_finished_run_trains_nothing(train):
    first, again = train(resume=True), train(resume=True)
    assert len(first.steps) == 6
    assert again.steps == []
    assert again.result.eval_loss_after == first.result.eval_loss_after


def test_non_finite_loss_spares_the_checkpoint(train, tmp_path):
    train(steps=2, save_every=2)
    before = weights(tmp_path / "out")
    with pytest.raises(FloatingPointError, match="not finite.*checkpoint of step 2 is unchanged"):
        train(steps=30, save_every=30, resume=True, lr=1e30, clip=0)
    assert checkpoint.peek(tmp_path / "out/checkpoint")["step"] == 2
    assert weights(tmp_path / "out") == before
    assert train(steps=3, resume=True).losses[0] < 6


def test_second_run_on_one_folder_is_refused(train):
    def intrude(_):
        with pytest.raises(RuntimeError, match="in use by another wherry run"):
            train(resume=True)

    assert len(train(steps=1, after_step=intrude).steps) == 1


@pytest.mark.parametrize(
    ("kills", "offload"),
    [
        (3, False),
        pytest.param(50, False, marks=pytest.mark.slow),
        pytest.param(6, True, marks=pytest.mark.slow),
    ],
)
def test_kill_at_random_moments(start, text, large_model, disk_path, kills, offload):
    steps, longest_wait = (3 * kills, 0.6) if offload else (5 * kills, 0.05)
    model, budget = "tiny", ("--memory", "256MiB")
    if offload:
        model, budget = large_model, ("--memory", "128MiB", "--offload", disk_path / "scratch")

    def launch(out):
        return start(
            *("finetune", "--model", model, "--data", text, "--out", disk_path / out, "--json"),
            *("--steps", steps, "--batch", 4, "--length", 32, "--dropout", 0.1, "--threads", 2),
            *(*budget, "--save-every", 1, "--resume"),
        )

    def finish(out):
        process = launch(out)
        assert process.communicate() and process.returncode == 0
        rows = map(json.loads, (disk_path / out / "log.jsonl").read_text().splitlines())
        return weights(disk_path / out), [(r["step"], r["loss"]) for r in rows if "loss" in r]

    generator = random.Random(0)
    for _ in range(kills):
        process = launch("broken")
        # Saves take most of such a run's time, so most kills land in one.
        assert process.stdout.readline(), process.stderr.read()
        time.sleep(generator.uniform(0, longest_wait))
        process.kill()
        process.wait()
    assert finish("broken") == finish("unbroken")
    assert len(list((disk_path / "broken/checkpoint").iterdir())) == 2
