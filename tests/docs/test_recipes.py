"""Follows the recipes for a family and a task in docs/architecture.md, on a copy of the package."""

import json
import math
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from model_folders import with_config, write_model

import wherry

PAGE = (Path(__file__).parents[2] / "docs" / "architecture.md").read_text()


def test_a_family_and_a_task_are_one_file_each(tmp_path):
    package = shutil.copytree(Path(wherry.__file__).parent, tmp_path / "wherry")
    family, task = re.findall(r"This is `(\w+\.py)`.*?```python\n(.*?)```", PAGE, re.DOTALL)
    (package / "models" / "families" / family[0]).write_text(family[1])
    (package / "finetune" / "tasks" / task[0]).write_text(task[1])

    llama = write_model(tmp_path / "llama", "llama")
    names = {"model_type": "windowed", "architectures": ["WindowedForCausalLM"]}
    with_config(llama, tmp_path / "base", sliding_window=8, **names)

    flags = "finetune --model base --task smoothed --steps 2 --length 32 --out out --json"
    # The folder comes first on the path, and -S keeps an editable install from going before it.
    command = [sys.executable, "-S", "-m", "wherry", *flags.split()]
    env = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    lines = subprocess.check_output(command, cwd=tmp_path, env=env, text=True).splitlines()
    result = json.loads(lines[-1])
    assert result["steps"] == 2
    assert math.isfinite(result["eval_loss_after"])
    assert json.loads((tmp_path / "out" / "config.json").read_text())["model_type"] == "windowed"
