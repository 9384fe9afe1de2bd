"""Each family through `wherry finetune`, to a folder in which transformers finds the same loss."""

import pytest
import torch
import transformers
from model_folders import KINDS, reference, write_model
from support.folders import PAIRS, reference_loss, turn, write_jsonl

from wherry.finetune import Job

NEWER = [
    kind for kind in KINDS if not kind.startswith(("gpt2", "llama", "qwen2")) and kind != "qwen3"
]
# The ones that a tree, an adapter or a release can treat in a way of their own.
USUAL = {"phi3", "gemma4", "qwen3_5-vision", "lfm2"}


@pytest.mark.parametrize("lora", [None, 4])
@pytest.mark.parametrize(
    "kind",
    [kind if kind in USUAL else pytest.param(kind, marks=pytest.mark.slow) for kind in NEWER],
)
def test_run_reports_the_losses_that_transformers_finds(tmp_path, kind, lora):
    base = write_model(tmp_path / "base", kind, torch.bfloat16)
    chats = [{"messages": [turn("user", q), turn("assistant", a)]} for q, a in PAIRS]
    data = write_jsonl(tmp_path / "chats.jsonl", chats)
    job = {"steps": 3, "lr": 0.003, "batch": 6, "precision": "fp32", "lora": lora}
    result = Job(model=base, data=data, eval_data=data, out=tmp_path / "out", **job).run()
    for folder, loss in ((base, result.eval_loss_before), (result.out, result.eval_loss_after)):
        tokenizer = transformers.PreTrainedTokenizerFast.from_pretrained(folder)
        assert reference_loss(reference(folder), tokenizer) == pytest.approx(loss, rel=1e-4)
    assert result.eval_loss_after < result.eval_loss_before - 0.02


def test_short_texts_keep_their_rotation_beside_long_ones_that_start_alike(tmp_path):
    base = write_model(tmp_path / "base", "phi3")
    pairs = [("?", "!"), ("?", "The ferry crosses it every hour.")]
    rows = [{"prompt": question, "completion": answer} for question, answer in pairs]
    data = write_jsonl(tmp_path / "chats.jsonl", rows)
    job = Job(
        model=base, data=data, eval_data=data, out=tmp_path / "out", steps=0, precision="fp32"
    )
    tokenizer = transformers.PreTrainedTokenizerFast.from_pretrained(base)
    expected = reference_loss(reference(base), tokenizer, pairs)
    assert job.run().eval_loss_before == pytest.approx(expected, rel=1e-5)
