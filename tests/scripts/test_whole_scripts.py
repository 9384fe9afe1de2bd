"""Whole programs, written for PyTorch, in which only the import changes.

The random numbers differ, so each must learn: it leaves `before` and `after`, where less is better.
"""

import importlib
import re
from pathlib import Path

import pytest

SCRIPTS = sorted((Path(__file__).parent / "whole").glob("*.py"))


@pytest.mark.parametrize("package", ["wherry", pytest.param("torch", marks=pytest.mark.slow)])
@pytest.mark.parametrize("path", SCRIPTS, ids=lambda path: path.stem)
def test_script_learns(path, package, tmp_path, monkeypatch):
    source = path.read_text()
    if package == "wherry":
        source = re.sub(r"^from torch\b", "from wherry", source, flags=re.M)
        source = re.sub(r"^import torch\.", "import wherry.", source, flags=re.M)
        source = re.sub(r"^import torch$", "import wherry as torch", source, flags=re.M)
    elif "tensorboard" in source:
        pytest.importorskip("tensorboard")
    monkeypatch.chdir(tmp_path)
    importlib.import_module(package).manual_seed(0)
    scope = {"__name__": "__main__"}
    exec(compile(source, path, "exec"), scope)
    assert scope["torch"].__name__ == package
    assert scope["after"] < 0.6 * scope["before"]
