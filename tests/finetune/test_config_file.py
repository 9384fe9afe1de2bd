"""Options from a file: `--config`, and `--resume` with nothing but `--out`."""

import os
import pickle
import signal

import pytest
import yaml

from wherry.cli import main
from wherry.finetune import DataOptions, Interrupted, Job, Listener, config_file
from wherry.finetune.options import Options


def read(tmp_path, text):
    (tmp_path / "job.yaml").write_text(text)
    return config_file.read(tmp_path / "job.yaml")


def test_values_are_read_as_their_flags_would_be(tmp_path):
    text = "lr: 1e-4\nsystem: no\nlora_targets: [q, v]\ndata: a.csv\n"
    text += "save-every: 010\nsteps:\nresume: yes"
    assert read(tmp_path, text) == {
        "lr": 1e-4,
        "system": "no",
        "lora_targets": ("q", "v"),
        "data": ("a.csv",),
        "save_every": 10,
        "resume": True,
    }


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("lr: 1\nepoch: 2", "job.yaml:2: there is no option 'epoch'; did you mean epochs"),
        ("batch: 1.5", "job.yaml:1: batch must be a whole number"),
        ("batch: [1]", "batch must be a whole number"),
        ("resume: perhaps", "resume must be true or false"),
        ("lr: 1\nlr: 2", "lr is given twice"),
        ("- lr", "one option a line"),
        ("lr: [1", "not valid YAML"),
        ("data: " + "[" * 5000, "nested too deeply"),
        ("data: &a [*a]", "data must be a path"),
        ("#" * (2 << 20), "over the limit"),
    ],
    ids=lambda value: value[:20],
)
def test_bad_files_are_refused_with_the_place(tmp_path, text, message):
    with pytest.raises(ValueError, match=message):
        read(tmp_path, text)


def test_what_is_given_wins_even_if_it_is_the_default():
    others = {"clip": 0.5, "seed": 3, "batch": 2, "steps": 5, "held_out": 0.5}
    job = Options(clip=1.0, epochs=2, data=DataOptions("a", eval_data="b"))
    job = pickle.loads(pickle.dumps(job)).completed(others)
    assert (job.clip, job.seed, job.batch, job.steps, job.held_out) == (1, 3, 2, None, None)


def test_a_run_writes_options_that_repeat_it_from_anywhere(train, chats, tmp_path, monkeypatch):
    monkeypatch.chdir(chats.parent)
    first = train(data=chats.name, length=64, lora=2, lr=3e-5, system="Ça va: 👍", steps=2)
    monkeypatch.chdir(tmp_path)
    assert main(["finetune", "--config", "out/options.yaml", "--out", "again", "--json"]) == 0
    again = Job(out="again", resume=True).run(Listener())
    assert again.eval_loss_after == first.result.eval_loss_after
    assert yaml.safe_load((tmp_path / "again/options.yaml").read_text())["system"] == "Ça va: 👍"


def test_resume_needs_only_the_folder_even_after_a_move(train, tmp_path):
    options = {"lora": 2, "lr": 0.02, "seed": 4, "precision": "fp32"}
    unbroken = train("a", **options)
    with pytest.raises(Interrupted):
        train("b", lambda step: step == 2 and os.kill(os.getpid(), signal.SIGTERM), **options)
    (tmp_path / "b").rename(tmp_path / "c")
    result = Job(out=tmp_path / "c", resume=True).run()
    assert result.eval_loss_after == unbroken.result.eval_loss_after
    assert not (tmp_path / "b").exists()
