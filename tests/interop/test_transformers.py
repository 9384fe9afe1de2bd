"""`from_torch` on tiny models from transformers. Export is slow, so most are marked so."""

import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from interop_checks import check_training

ROOT = Path(__file__).parents[2]
MODELS = ROOT / "benchmarks" / "models" / "hub.py"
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


@pytest.mark.slow
@pytest.mark.network
def test_the_example_fine_tunes_a_hub_classifier_within_its_budget(tmp_path):
    from transformers import AutoConfig, AutoModelForSequenceClassification

    try:
        AutoConfig.from_pretrained("sentence-transformers/all-MiniLM-L6-v2")
    except OSError as error:
        pytest.skip(str(error))
    example = ROOT / "examples" / "hub_classifier.py"
    options = ["--steps", "20", "--batch", "16", "--length", "24", "--out", tmp_path]
    done = subprocess.run([sys.executable, example, *options], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    before, after = map(float, re.findall(r"accuracy \w+: ([\d.]+)%", done.stdout))
    assert after > max(before, 50)
    assert int(re.search(r"peak memory: (\d+) MiB", done.stdout)[1]) <= 1024
    assert (
        "decimal"
        in AutoModelForSequenceClassification.from_pretrained(tmp_path).config.id2label.values()
    )
