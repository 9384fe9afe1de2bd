"""Every declared op gives PyTorch's values."""

import pytest
import torch
from op_bridge import run, to_torch, wherry_tensors
from op_reference import assert_like_pytorch
from op_table import ENTRIES, KEYS, cases, every_op, has_edges, has_reference

from wherry import _C


def test_every_op_has_samples():
    assert set(ENTRIES) == set(_C.op_names()), "the extension was built from other declarations"
    lacking = [name for name in ENTRIES if not ENTRIES[name] and not _C.schema(name).collective]
    assert not lacking, "these ops have no test key; see docs/operators.md"
    unknown = {key for entries in ENTRIES.values() for entry in entries for key in entry} - KEYS
    assert not unknown


def check_values(case):
    results = [to_torch(output) for output in run(case, wherry_tensors(case))]
    assert_like_pytorch(case, dict(zip(case.schema.outputs, results)), lambda c: c.reference())


@pytest.mark.filterwarnings("ignore:.*degrees of freedom")
@every_op(has_reference)
def test_values_match_pytorch(name):
    for case in cases(name):
        if "torch" in case.entry:
            check_values(case)


@every_op(lambda schema: any(map(has_edges, ENTRIES[schema.name])))
def test_nan_infinities_and_zeros_match_pytorch(name):
    for case in cases(name, [torch.float32, torch.float64], edges=True):
        if has_edges(case.entry):
            check_values(case)


@pytest.mark.parametrize("fault", [lambda x: x + 1e-3, lambda x: x.double(), lambda x: x[None]])
def test_a_wrong_result_is_caught(fault):
    case = next(cases("exp", [torch.float32]))
    with pytest.raises(AssertionError):
        assert_like_pytorch(case, {"out": fault(case.reference()[0])}, lambda c: c.reference())
