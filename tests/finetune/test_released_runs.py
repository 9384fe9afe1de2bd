"""Folders that release 0.1 wrote: formats/v1/ has a LoRA run, stopped after step 2 and finished."""

import shutil
from pathlib import Path

import pytest

V1 = Path(__file__).parent / "formats" / "v1"
JOB = {"batch": 2, "accumulate": 2, "length": 64, "lr": 0.01, "lora": 1, "lora_targets": ["c_attn"]}


def test_a_stopped_run_goes_on_as_it_would_have(train, chats, tmp_path):
    shutil.copytree(V1 / "stopped", tmp_path / "out")
    run = train(data=chats, resume=True, **JOB)
    assert run.notes == []
    assert run.losses == pytest.approx([5.568624, 5.537215, 5.481450, 5.485228], abs=1e-4)
    assert run.result.eval_loss_before == pytest.approx(5.613943)
    assert run.result.eval_loss_after == pytest.approx(5.465072, abs=1e-4)
    assert "precision: fp32" in (tmp_path / "out/options.yaml").read_text()


def test_a_finished_run_is_known_as_finished_and_can_be_replaced(train, chats, tmp_path):
    shutil.copytree(V1 / "finished", tmp_path / "out")
    run = train(data=chats, resume=True, **JOB)
    assert run.steps == []
    assert run.result.eval_loss_after == pytest.approx(5.465072)
    assert len(train(steps=1).steps) == 1
