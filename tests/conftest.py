"""Options and fixtures for every test."""

import gc
import os
import shutil
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

import pytest

pytest_plugins = ["tokenizer_folders"]

ROOT = Path(__file__).resolve().parent.parent

# An extension built in the tree wins over an installed wherry, in child processes too.
if any((ROOT / "python" / "wherry").glob("_C.*.so")):
    sys.path.insert(0, str(ROOT / "python"))
    os.environ["PYTHONPATH"] = os.pathsep.join(
        filter(None, [str(ROOT / "python"), os.environ.get("PYTHONPATH")])
    )


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="also run the tests marked slow")


def pytest_collection_finish():
    # Jobs collect garbage several times, and each would walk all of torch and transformers.
    gc.freeze()


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--slow"):
        for item in items:
            if item.get_closest_marker("slow"):
                item.add_marker(pytest.mark.skip(reason="needs --slow"))


@pytest.fixture
def disk_path():
    """An empty folder on a real disk. tmp_path may be on tmpfs, which offloading refuses."""
    parent = ROOT / "build" / "test-scratch"
    parent.mkdir(parents=True, exist_ok=True)
    folder = Path(tempfile.mkdtemp(dir=parent))
    yield folder
    shutil.rmtree(folder, ignore_errors=True)


@pytest.fixture
def run_python(tmp_path):
    """run_python(code, *args, env={...}) runs code in a fresh process and gives its output."""

    def run(code, *args, env=None, timeout=120):
        script = tmp_path / "script.py"
        script.write_text(textwrap.dedent(code))
        done = subprocess.run(
            [sys.executable, str(script), *map(str, args)],
            env={**os.environ, **(env or {})},
            capture_output=True,
            text=True,
            timeout=timeout,
        )
        assert done.returncode == 0, f"exit {done.returncode}\n{done.stdout}\n{done.stderr}"
        return done.stdout

    return run
