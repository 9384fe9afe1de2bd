"""The kernels are right on CPUs with fewer vector instructions than this one."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

CHECKS = "match_pytorch or writes_all or test_random_ops or test_conversions or test_accuracy"


@pytest.mark.parametrize(
    ("ours", "onednn"),
    [("AVX2", "AVX2"), pytest.param("PORTABLE", "SSE41", marks=pytest.mark.slow)],
)
def test_ops_when_held_to(ours, onednn):
    limits = {"WHERRY_MAX_CPU_ISA": ours, "ONEDNN_MAX_CPU_ISA": onednn}
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "--tb=line", Path(__file__).parent, "-k", CHECKS],
        env=os.environ | limits | {"WHERRY_TEST_DTYPES": "float32,bfloat16"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
