"""PyTorch's OpInfo list. A few entries run by default, and all of them with --slow."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).with_name("opinfo.py")
RECORDED = SCRIPT.with_suffix(".txt").read_text().splitlines()
QUICK = (
    r"^(index_fill|cov|tensordot|trapezoid|qr|linalg.(solve|cholesky|det|eigvalsh))$|multi_margin"
)


@pytest.mark.parametrize(
    "pattern", [QUICK, pytest.param("", marks=pytest.mark.slow)], ids=["some", "all"]
)
def test_entries_have_the_outcomes_that_are_documented(pattern):
    # In a process of its own, since importing the list changes PyTorch's global settings.
    done = subprocess.run([sys.executable, SCRIPT, pattern], capture_output=True, text=True)
    expected = [line for line in RECORDED if re.search(pattern, line.split()[0])]
    assert done.stdout.splitlines() == expected, done.stderr


def test_no_entry_is_wrong_and_most_match():
    outcomes = [line.split()[1] for line in RECORDED]
    assert "wrong" not in outcomes and outcomes.count("matches") >= 460
