import argparse
import re
from pathlib import Path

import pytest

from wherry.cli import finetune

DOCS = Path(__file__).parents[2] / "docs"


@pytest.mark.parametrize(
    ("page", "result"),
    [
        ("finetune.md", "mine/model.safetensors"),
        ("checkpoints.md", "saved/checkpoint.json"),
        ("models.md", "mine/adapter/adapter_config.json"),
    ],
)
def test_example_runs(page, result, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (code,) = re.findall(r"```python\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)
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
