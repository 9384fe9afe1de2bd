"""`from_torch` on tiny models from transformers. Export takes seconds, so most are marked slow."""

import runpy
from pathlib import Path

import pytest
import torch
from interop_checks import check_training

MODELS = Path(__file__).parents[2] / "benchmarks" / "hub_models.py"
SLOW = ("distilbert", "vit", "llama", "t5", "whisper")
LENGTH = 16


@pytest.mark.parametrize(
    "name", ["bert", "resnet", "gpt2", *(pytest.param(n, marks=pytest.mark.slow) for n in SLOW)]
)
def test_model_trains_as_in_pytorch(name):
    models = runpy.run_path(str(MODELS))
    torch.manual_seed(0)
    model = check_training(
        models["make_model"](name, width=16, layers=1, length=LENGTH),
        lambda size: models["make_batch"](name, size, LENGTH),
        lambda output: output.loss,
        lambda output: output["logits"],
    )
    assert len(model._programs) == 1, "the short batch should need no trace of its own"
