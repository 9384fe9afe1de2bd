import argparse
import re
from pathlib import Path

import pytest

from wherry.cli import finetune

DOCS = Path(__file__).parents[2] / "docs"


@pytest.mark.parametrize(
    ("page", "call", "result"),
    [
        ("finetune.md", "job.run()", "mine/model.safetensors"),
        ("finetune.md", "checkpoint.save(", "saved/checkpoint.json"),
        ("models.md", "save_pretrained(", "mine/adapter/adapter_config.json"),
    ],
)
def test_example_runs(page, call, result, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    examples = re.findall(r"```python\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)
    (code,) = (example for example in examples if call in example)
    # The budget is the whole process's, and the test process holds PyTorch too.
    exec(code.replace('"512MiB"', '"4GiB"'), {})
    assert (tmp_path / result).exists()


def test_every_option_is_documented():
    parser = argparse.ArgumentParser(add_help=False)
    finetune.add_arguments(parser)
    text = "".join((DOCS / page).read_text() for page in ("finetune.md", "data.md"))
    assert {
        flag for flag in re.findall(r"--[a-z-]+", parser.format_usage()) if flag not in text
    } == set()
