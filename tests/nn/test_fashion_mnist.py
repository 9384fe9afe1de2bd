import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLE = Path(__file__).resolve().parents[2] / "examples" / "fashion_mnist.py"
needs_data = pytest.mark.skipif(
    not Path("/usr/share/datasets/fashion-mnist").is_dir(), reason="needs dataset-fashion-mnist"
)


def run(*args):
    return subprocess.run([sys.executable, EXAMPLE, *args], capture_output=True, text=True)


def accuracy(*args):
    done = run(*args)
    assert done.returncode == 0, done.stderr
    print(done.stdout)
    return float(done.stdout.split()[-1])


@needs_data
def test_learns_from_a_few_images():
    assert accuracy("--limit", "2000") > 0.75


@needs_data
@pytest.mark.slow
def test_reaches_ninety_percent():
    assert accuracy() >= 0.9


def test_missing_data_is_one_clear_message(tmp_path):
    done = run("--data", tmp_path)
    assert done.returncode == 1 and done.stderr.startswith(f"cannot read {tmp_path}")
