"""A manylinux wheel and a git URL work away from the checkout, with and without PyTorch.

WHERRY_WHEEL names a wheel to test. Without it, scripts/wheel builds one.
"""

import importlib.util
import json
import os
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow
ROOT = Path(__file__).parents[2]
CLEAN = {k: v for k, v in os.environ.items() if k not in ("PYTHONPATH", "LD_LIBRARY_PATH")}

BOTH = """
import sys
sys.path.append(sys.argv[1])
for name in sys.argv[2:]:
    __import__(name).ones(1)
import torch, wherry
x = torch.randn(300, 300)
ours = wherry.nn.functional.gelu(wherry.from_dlpack(x) @ wherry.from_dlpack(x))
assert (torch.from_dlpack(ours) - torch.nn.functional.gelu(x @ x)).abs().max() < 1e-3
print(open("/proc/self/maps").read())
"""


def output_of(*command, cwd):
    done = subprocess.run(command, cwd=cwd, env=CLEAN, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def mapped(maps, name):
    return {line.split()[-1] for line in maps.splitlines() if f"/{name}" in line}


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    if given := os.environ.get("WHERRY_WHEEL"):
        return Path(given).resolve()
    folder = tmp_path_factory.mktemp("dist")
    output_of(ROOT / "scripts" / "wheel", folder, cwd=ROOT)
    return next(folder.glob("wherry-*.whl"))


def environment_with(requirement, folder):
    output_of(sys.executable, "-m", "venv", folder, cwd=folder)
    output_of(folder / "bin" / "pip", "install", "--quiet", "--no-compile", requirement, cwd=folder)
    return folder


@pytest.fixture(scope="module")
def from_wheel(wheel, tmp_path_factory):
    return environment_with(wheel, tmp_path_factory.mktemp("venv"))


@pytest.fixture(scope="module")
def from_git(tmp_path_factory):
    return environment_with(f"git+{ROOT.as_uri()}", tmp_path_factory.mktemp("venv"))


@pytest.fixture(params=["from_wheel", "from_git"])
def venv(request):
    return request.getfixturevalue(request.param)


def test_it_asks_for_no_more_than_manylinux_2_28(wheel):
    shown = output_of(sys.executable, "-m", "auditwheel", "show", wheel, cwd=ROOT)
    assert int(re.search(r'platform\s+tag:\s+"manylinux_2_(\d+)', shown)[1]) <= 28


def test_it_holds_the_stubs_and_no_build_files(wheel):
    names = zipfile.ZipFile(wheel).namelist()
    assert {"wherry/_C.pyi", "wherry/_ops.pyi", "wherry/py.typed"} <= set(names)
    assert not [name for name in names if name.endswith((".a", ".h", ".pyc"))]


def test_it_loads_only_the_libraries_that_it_carries(from_wheel):
    venv = from_wheel
    code = "import wherry; wherry.ones(1); print(open('/proc/self/maps').read())"
    maps = output_of(venv / "bin" / "python", "-c", code, cwd=venv)
    assert mapped(maps, "libdnnl")
    for name in ("libdnnl", "libgomp", "libhwy", "libfmt", "libOpenCL"):
        assert all(path.startswith(str(venv)) for path in mapped(maps, name))
    installed = {path.name for path in venv.glob("lib/*/site-packages/*")}
    assert not installed & {"torch", "transformers"}


def test_it_runs_the_main_job(venv, tmp_path):
    job = ["finetune", "--model", "tiny", "--steps", "10", "--json", "--out", "out"]
    summary = json.loads(output_of(venv / "bin" / "wherry", *job, cwd=tmp_path).splitlines()[-1])
    assert summary["eval_loss_after"] < summary["eval_loss_before"]


@pytest.mark.parametrize("order", [("wherry", "torch"), ("torch", "wherry")], ids="-".join)
def test_it_shares_a_process_with_pytorch(venv, order, request):
    packages = Path(importlib.util.find_spec("torch").origin).parents[1]
    maps = output_of(venv / "bin" / "python", "-c", BOTH, packages, *order, cwd=venv)
    if request.node.callspec.params["venv"] == "from_git":
        assert len(mapped(maps, "libgomp")) == 1
    assert any(path.startswith(str(venv)) for path in mapped(maps, "wherry/_C."))
