import subprocess

import pytest
from launching import json_lines, succeed
from support.encoders import TASK_ROWS
from support.folders import write_jsonl
from support.processes import command


def figures(output):
    *steps, result = json_lines(output)
    return [step["loss"] for step in steps] + [*result["scores_after"].values()]


@pytest.mark.parametrize(
    "task", [pytest.param(t, marks=[pytest.mark.slow] * (t != "embed")) for t in TASK_ROWS]
)
def test_two_ranks_give_the_losses_and_scores_of_one(task, tmp_path):
    options = "--model tiny --batch 5 --length 64 --steps 4 --lr 0.001 --dropout 0 --held-out 0.3"
    data = write_jsonl(tmp_path / "rows.jsonl", TASK_ROWS[task])
    words = command(*options.split(), "--precision", "fp32", "--task", task, "--data", data)
    alone = subprocess.check_output([*words, "--out", tmp_path / "one"], text=True)
    together = succeed("-n", 2, *words, "--out", tmp_path / "two")
    assert figures(together) == pytest.approx(figures(alone), abs=1e-3)
