"""The C++ example builds against an installed wherry::core, and learns."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def output_of(*command):
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.skipif(not (ROOT / "build" / "libwherry_core.a").exists(), reason="needs build/")
def test_the_example_trains_without_python(tmp_path):
    cmake = shutil.which("cmake", path=f"{Path(sys.executable).parent}:{os.environ['PATH']}")
    output_of(cmake, "--install", ROOT / "build", "--prefix", tmp_path / "first")
    # An installation holds no path of its own.
    prefix = (tmp_path / "first").rename(tmp_path / "moved")
    source, build = shutil.copytree(ROOT / "examples" / "cpp", tmp_path / "src"), tmp_path / "build"
    output_of(cmake, "-S", source, "-B", build, f"-DCMAKE_PREFIX_PATH={prefix}")
    output_of(cmake, "--build", build)

    libraries = output_of("ldd", build / "spirals")
    assert "libpython" not in libraries and str(ROOT / "build") not in libraries
    *steps, accuracy = (
        float(line.split()[-1]) for line in output_of(build / "spirals").splitlines()
    )
    assert steps[0] > 0.8 and steps[-1] < 0.1
    assert accuracy > 0.98
