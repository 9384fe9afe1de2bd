"""Files that earlier releases wrote. A new version of a format adds a folder under formats/."""

import pickle
from pathlib import Path

import pytest

import wherry
from wherry import _C
from wherry._io import serialization
from wherry.interop import module
from wherry.profiler import load_profiler_result
from wherry.testing import assert_close

PICKLED = (
    b"\x80\x04\x95\x9e\x00\x00\x00\x00\x00\x00\x00\x8c\x0ewherry._tensor\x94\x8c\n_unpickled"
    b"\x94\x93\x94(h\x00\x8c\x06Tensor\x94\x93\x94C\x08\x00\x00\x80?\x00\x00\x00@\x94\x8c\twherry._C\x94"
    b"\x8c\x07float32\x94\x93\x94K\x02\x85\x94\x89t\x94R\x94\x8c\rwherry._types\x94\x8c\x04S"
    b"ize\x94\x93\x94K\x02\x85\x94\x85\x94\x81\x94h\x0c\x8c\x06device\x94\x93\x94)\x81\x94N}\x94\x8c\x05index"
    b"\x94Ns\x86\x94b\x87\x94."
)


def stored(name, newest):
    paths = [Path(__file__).parent / "formats" / f"v{n}" / name for n in range(1, newest + 1)]
    return pytest.mark.parametrize("path", paths, ids=lambda path: path.parent.name)


@stored("saved.pt", serialization.VERSION)
def test_a_saved_object_comes_back_whole(path):
    saved = wherry.load(path)
    assert saved.pop("rest") == (3, None, "é", [float("inf")], {4: True})
    assert saved["weight"].requires_grad and saved["tied"].data_ptr() == saved["weight"].data_ptr()
    weight = wherry.arange(6.0).view(2, 3)
    half = wherry.tensor([1.5], dtype=wherry.bfloat16)
    assert_close(saved, {"weight": weight, "tied": weight, "half": half})


@stored("module.wherry", module.VERSION)
def test_a_converted_module_runs_and_trains(path):
    model = wherry.interop.load(path)
    result = model(wherry.tensor([[1.0, 2.0], [-1.0, -2.0], [0.0, 1.0]]))
    result.sum().backward()
    assert result.tolist() == [[8.5], [0], [3.5]]
    assert model[0].weight.grad.tolist() == [[1, 3]]


@stored("trace.json.gz", _C.TRACE_VERSION)
def test_a_trace_gives_its_ops_and_its_peak(path):
    trace = load_profiler_result(path)
    assert "exp" in trace.summary()
    assert [row.bytes for row in trace.peak() if row.op == "exp"] == [4096]


def test_a_tensor_that_release_0_1_pickled():
    tensor, size, device = pickle.loads(PICKLED)
    assert (tensor.tolist(), size, device) == ([1, 2], (2,), wherry.device("cpu"))
