"""Jobs run from Python."""

import json
import re
import xml.etree.ElementTree as ET

import pytest
import torch
from model_folders import assert_same_logits, reference, write_model
from safetensors.torch import load_file

import wherry
from wherry import models
from wherry.finetune import DataOptions, Job
from wherry.finetune.data import Batches, prepare
from wherry.finetune.planning.recipe import Schedule
from wherry.tokenizer import Tokenizer


def test_job_matches_the_same_recipe_in_transformers(train, chats, tmp_path):
    folder = write_model(tmp_path / "base", "llama")
    run = train(model=folder, data=chats, length=64, steps=8, lr=0.01, weight_decay=0.1, seed=3)

    theirs = reference(folder)
    groups = [
        {"params": [p for p in theirs.parameters() if p.ndim == rank], "weight_decay": decay}
        for rank, decay in ((2, 0.1), (1, 0.0))
    ]
    optimizer = torch.optim.AdamW(groups)

    def loss_of(batch):
        logits = theirs(torch.from_numpy(batch.inputs)).logits.flatten(0, 1)
        return torch.nn.functional.cross_entropy(logits, torch.from_numpy(batch.targets).flatten())

    with prepare(DataOptions(chats), Tokenizer(folder), 64) as data:
        held_out = Batches(data.held_out, len(data.held_out))[0]
        assert run.result.eval_loss_before == pytest.approx(loss_of(held_out).item(), abs=1e-4)
        for step in run.steps:
            loss = loss_of(Batches(data.train, 4, 3)[step.step - 1])
            loss.backward()
            norm = torch.nn.utils.clip_grad_norm_(theirs.parameters(), 1.0)
            assert (step.loss, step.grad_norm) == pytest.approx(
                (loss.item(), norm.item()), abs=1e-3
            )
            for group in optimizer.param_groups:
                group["lr"] = step.lr
            optimizer.step()
            optimizer.zero_grad()
        assert run.result.eval_loss_after == pytest.approx(loss_of(held_out).item(), abs=1e-3)
        assert run.result.tokens == data.tokens
    assert_same_logits(models.from_pretrained(tmp_path / "out"), theirs, 1e-2)
    assert_same_logits(models.from_pretrained(tmp_path / "out"), reference(tmp_path / "out"))


def test_accumulation_equals_one_large_batch(train, chats):
    whole = train("a", data=chats, length=64, batch=6, precision="fp32")
    parts = train("b", data=chats, length=64, batch=2, accumulate=3, precision="fp32")
    assert parts.losses == pytest.approx(whole.losses, abs=1e-5)


def test_a_shared_system_prompt_is_computed_once(train, chats):
    run = train(data=chats, system="Answer in pairs of letters. " * 4, length=200, steps=12)
    tokens, positions = (
        sum(getattr(s, n) for s in run.steps) for n in ("batch_tokens", "positions")
    )
    assert positions < tokens / 2


def test_precision_is_chosen_by_the_cpu_and_kept_on_resuming(train, tmp_path, monkeypatch):
    def precision():
        return re.search("precision: (.*)", (tmp_path / "out/options.yaml").read_text())[1]

    monkeypatch.setattr("wherry.amp.has_fast_int16", lambda: True)
    train(steps=1, save_every=1)
    assert (precision(), wherry.get_float32_matmul_precision()) == ("int16", "highest")
    monkeypatch.setattr("wherry.amp.has_fast_int16", lambda: False)
    train(steps=2, save_every=1, resume=True)
    assert precision() == "int16"
    run = train(steps=3, resume=True, precision="auto")
    assert "--precision was int16, and is now fp32" in run.notes


def test_epochs_count_passes_over_the_data(train, chats):
    run = train(data=DataOptions(chats, held_out=0), length=64, steps=None, epochs=2, batch=8)
    assert [step.step for step in run.steps] == list(range(1, 9))
    assert run.result.eval_loss_after is None
    assert sum(step.batch_tokens for step in run.steps) == 2 * (run.result.tokens - 26)


def test_schedule_warms_up_and_decays_to_a_tenth():
    schedule = Schedule(steps=9, lr=2.0, warmup=4)
    assert [schedule.at(n) for n in (1, 4, 5, 7, 9)] == pytest.approx([0.5, 2.0, 2.0, 1.1, 0.2])


def test_lora_changes_its_targets_only_and_widens_no_other(train, tmp_path):
    folder = write_model(tmp_path / "base", "qwen2", torch.bfloat16)
    run = train(model=folder, lora=4, lora_targets=["v_proj", "down_proj"])
    assert run.result.eval_loss_after < run.result.eval_loss_before
    before, after = (load_file(f / "model.safetensors") for f in (folder, tmp_path / "out"))
    same = {name for name in before if before[name].float().equal(after[name].float())}
    assert {after[name].dtype for name in same} == {torch.bfloat16}
    changed = {name.split(".", 4)[-1] for name in before.keys() - same}
    assert changed == {"v_proj.weight", "down_proj.weight"}


def test_log_plot_and_tensorboard(train, tmp_path):
    train(tensorboard=True)
    (notes := tmp_path / "out/tensorboard/notes.txt").write_text("mine")
    run = train(eval_every=3, tensorboard=True)
    notes.unlink()
    rows = [json.loads(line) for line in (tmp_path / "out/log.jsonl").read_text().splitlines()]
    assert [row["loss"] for row in rows if "loss" in row] == run.losses
    assert [row["step"] for row in rows if "eval_loss" in row] == [0, 3, 6]
    lines = ET.parse(tmp_path / "out/loss.svg").findall("{*}polyline")
    assert [len(line.get("points").split()) for line in lines] == [6, 3]
    (events,) = (tmp_path / "out/tensorboard").iterdir()
    assert events.read_bytes().count(b"train/loss") == 6


def test_foreign_folder_is_never_overwritten(train, tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/config.json").write_text("mine")
    for options in ({}, {"resume": True}, {"restart": True}):
        with pytest.raises(FileExistsError, match="wherry did not write it"):
            train(**options)
    with pytest.raises(FileExistsError, match="wherry did not write it"):
        Job(model="tiny", out=tmp_path / "out").plan()
    assert [path.read_text() for path in (tmp_path / "out").iterdir()] == ["mine"]


def test_new_run_replaces_its_own_files_only(train, tmp_path):
    train(steps=1, lora=2, save_every=1)
    assert (tmp_path / "out/adapter").is_dir()
    (tmp_path / "out/notes.txt").write_text("mine")
    train(steps=1)
    names = {path.name for path in (tmp_path / "out").iterdir()}
    assert "notes.txt" in names
    assert not names & {"adapter", "checkpoint", ".staging"}
    with pytest.raises(ValueError, match="--out is the folder of --model"):
        train(model=tmp_path / "out")


def test_refused_job_leaves_no_folder(train, tmp_path):
    (tmp_path / "empty.txt").write_text("")
    with pytest.raises(ValueError, match="empty.txt"):
        train(data=tmp_path / "empty.txt")
    with pytest.raises(ValueError, match="--length 5000 is more than the 1024 positions"):
        train(length=5000)
    assert not (tmp_path / "out").exists()


def test_too_little_disk_is_refused_with_the_amount(train, monkeypatch):
    monkeypatch.setattr("shutil.disk_usage", lambda _: type("Usage", (), {"free": 1 << 20}))
    with pytest.raises(OSError, match=r"needs [\d.]+ MiB \(model .*checkpoints .*is free"):
        train(after_step=pytest.fail, save_every=1)
    (note,) = train().notes
    assert note.startswith("Ctrl-C will not be able to save a checkpoint: too little disk")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"batch": 0}, "--batch"),
        ({"steps": 1.5}, "--steps"),
        ({"lr": float("nan")}, "--lr"),
        ({"dropout": 1}, "--dropout"),
        ({"precision": "fp16"}, "--precision must be auto, fp32, int16 or bf16"),
        ({"steps": 1, "epochs": 1}, "not both"),
        ({"lora_alpha": 8}, "need --lora"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        Job(**options)


@pytest.mark.filterwarnings("ignore:autocast")
@pytest.mark.parametrize("options", [{"precision": "bf16"}, {"optimizer": "adamw8bit"}])
@pytest.mark.parametrize("lora", [None, 64])
def test_cheaper_arithmetic_and_state_follow_the_float32_run(train, options, lora):
    exact, cheap = train("a", lora=lora), train("b", lora=lora, **options)
    assert cheap.losses != exact.losses
    assert cheap.losses == pytest.approx(exact.losses, rel=0.01)
    assert cheap.result.eval_loss_after == pytest.approx(exact.result.eval_loss_after, rel=0.01)
