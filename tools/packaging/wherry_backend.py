"""The build back end: scikit-build-core's, after which auditwheel puts the libraries in the wheel.

Without that step, a module that pip built would point into pip's temporary build environment.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from scikit_build_core import build
from scikit_build_core.build import *  # noqa: F403


def build_wheel(
    wheel_directory: str,
    config_settings: dict[str, list[str] | str] | None = None,
    metadata_directory: str | None = None,
) -> str:
    """WHERRY_PLATFORM, such as manylinux_2_28_x86_64, asks for a wheel for other machines."""
    platform = os.environ.get("WHERRY_PLATFORM")
    # The compiler's own OpenMP runtime keeps its name, so PyTorch shares its pool of threads.
    options = ["--plat", platform] if platform else ["--exclude", "libgomp.so.1"]
    with tempfile.TemporaryDirectory() as bare, tempfile.TemporaryDirectory() as repaired:
        wheel = Path(bare, build.build_wheel(bare, config_settings, metadata_directory))
        repair = [sys.executable, "-m", "auditwheel", "repair", "--wheel-dir", repaired]
        subprocess.run([*repair, *options, str(wheel)], check=True)
        [result] = Path(repaired).glob("*.whl")
        return Path(shutil.copy(result, wheel_directory)).name
