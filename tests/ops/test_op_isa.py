"""The kernels are right on CPUs with fewer vector instructions than this one."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

CHECKS = "match_pytorch or writes_all or test_random_ops or test_conversions or test_accuracy"
# An op for each kind of vector loop, by the end of its tests' names.
SAMPLE = """add exp log tanh erf gelu swiglu cast sum amax softmax cross_entropy layer_norm
group_norm batch_norm linear quantized_linear convolution tree_attention rope causal_conv
delta_rule gated_steps dropout adam_update""".split()  # noqa: SIM905
ON_A_SAMPLE = f"({CHECKS}) and ({' or '.join(f'-{name}]' for name in SAMPLE)})"


@pytest.mark.parametrize(
    ("ours", "onednn", "tests"),
    [
        pytest.param("AVX2", "AVX2", CHECKS, id="AVX2"),
        pytest.param("PORTABLE", "SSE41", ON_A_SAMPLE, id="a portable sample"),
        pytest.param("PORTABLE", "SSE41", CHECKS, id="portable", marks=pytest.mark.slow),
    ],
)
def test_ops_when_held_to(ours, onednn, tests):
    limits = {"WHERRY_MAX_CPU_ISA": ours, "ONEDNN_MAX_CPU_ISA": onednn}
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "--tb=line", Path(__file__).parent, "-k", tests],
        env=os.environ | limits | {"WHERRY_TEST_DTYPES": "float32,bfloat16"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
