"""Tensors that live in somebody else's file, and scratch files on odd file systems."""

import os
import shutil
import subprocess

import numpy as np
import pytest

import wherry
import wherry.nn.functional as F
from wherry._disk import from_file

VALUES = np.random.default_rng(0).standard_normal((300, 257), np.float32)
OFFSET = 13


@pytest.fixture
def path(tmp_path):
    path = tmp_path / "weights"
    path.write_bytes(bytes(OFFSET) + VALUES.tobytes())
    return path


def opened(path):
    return from_file(path, OFFSET, VALUES.shape, wherry.float32)


def test_ops_read_it_at_any_offset_and_it_takes_no_memory(path):
    before = wherry.memory.allocated()
    weight = opened(path)
    assert wherry.memory.allocated() == before
    assert np.array_equal(weight.numpy(), VALUES)
    assert np.array_equal((weight[299, 3:] + 0).numpy(), VALUES[299, 3:])


def test_a_plan_reads_it_and_copies_nothing(path, disk_path):
    with wherry.disk(disk_path):
        weight = wherry.nn.Parameter(opened(path), requires_grad=False)

    def step(x):
        x = x.detach().requires_grad_()
        F.linear(x, weight).sum().backward()
        return x.grad

    grad = wherry.jit.to_static(step, offload=disk_path)(wherry.ones(2, 257))
    np.testing.assert_allclose(grad[0].numpy(), VALUES.sum(0), atol=1e-4)
    path.write_bytes(bytes(OFFSET + VALUES.nbytes))
    with pytest.raises(OSError, match="weights has changed since it was opened"):
        wherry.jit.to_static(step, offload=disk_path)(wherry.ones(2, 257))


@pytest.mark.parametrize("size", [0, OFFSET + VALUES.nbytes])
def test_a_change_is_noticed(path, size):
    weight = opened(path)
    path.write_bytes(bytes(size))
    with pytest.raises(OSError, match="has changed"):
        weight.sum()


def test_it_survives_being_replaced(path):
    weight = opened(path)
    path.with_name("new").write_bytes(b"other")
    path.with_name("new").replace(path)
    assert np.array_equal(weight.numpy(), VALUES)


def test_it_cannot_be_written(path):
    with pytest.raises(RuntimeError, match="read-only"):
        opened(path)[0].zero_()
    assert np.array_equal(opened(path).numpy(), VALUES)


def test_tensors_of_one_file_share_a_descriptor(path):
    before = len(os.listdir("/proc/self/fd"))
    weights = [opened(path) for _ in range(20)]
    assert len(os.listdir("/proc/self/fd")) == before + 1
    del weights
    assert len(os.listdir("/proc/self/fd")) == before


def test_what_is_not_there_is_refused(path):
    for offset in (-1, OFFSET + 1, 2**63 - 1):
        with pytest.raises(ValueError, match="cannot hold"):
            from_file(path, offset, VALUES.shape, wherry.float32)
    with pytest.raises(OSError, match="No such file"):
        opened(path.with_name("missing"))
    os.mkfifo(path.with_name("pipe"))
    for other in (path.parent, path.with_name("pipe")):
        with pytest.raises(OSError, match="not a regular file"):
            opened(other)


# As on WSL's Windows drives, these calls look a file up by its name.
BY_NAME = """
#include <errno.h>
#define FAILS(name) int name() { errno = ENOENT; return -1; } int name##64() { return name(); }
FAILS(ftruncate) FAILS(fallocate) FAILS(fstatvfs)
"""


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_offloading_where_an_unlinked_file_cannot_be_resized(run_python, tmp_path, disk_path):
    library = tmp_path / "by_name.so"
    command = ["cc", "-shared", "-fPIC", "-xc", "-", "-o", library]
    subprocess.run(command, input=BY_NAME, text=True, check=True)
    code = """
        import sys, wherry
        for _ in range(2):
            with wherry.disk(sys.argv[1]):
                weight = wherry.nn.Parameter(wherry.zeros(100_000), requires_grad=False)
            wherry.jit.to_static(lambda: weight.add_(1), offload=sys.argv[1])()
            print(weight._state, weight.sum().item())
            del weight
    """
    lines = run_python(code, disk_path, env={"LD_PRELOAD": str(library)}).splitlines()
    assert lines == ["disk 100000.0"] * 2
    assert not list(disk_path.iterdir())
