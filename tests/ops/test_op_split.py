"""Every declared axis of every op, cut unevenly, gives what the whole gives."""

import itertools

import pytest
from op_bridge import difference, identical, run, to_torch, tolerance_of, wherry_tensors
from op_table import cases, dtypes_of, every_op

import wherry
from wherry import _C

# Those whose results have no part that can be computed from parts of their inputs.
WHOLE = {"arange", "counted_first", "nonzero"}


@pytest.fixture(autouse=True)
def usual_thresholds():
    yield
    _C.set_plan_thresholds()


def test_every_op_says_how_it_is_cut():
    schemas = [wherry.ops.schema(name) for name in _C.op_names()]
    assert {s.name for s in schemas if not (s.split or s.view or s.collective)} == WHOLE


def cut_results(case):
    """The outputs, for each axis in turn."""
    for axis in itertools.count():
        _C.set_plan_thresholds(forced_axis=axis)
        tensors = wherry_tensors(case)
        static = wherry.to_static(lambda t=tensors: run(case, t), verify=True)
        outputs = static()
        if f"{case.schema.name} is cut" not in static.last_plan.explain():
            return
        yield axis, outputs


@every_op(lambda schema: schema.split is not None)
def test_tiles_give_the_whole(name):
    cuts = 0
    for case in cases(name):
        is_generated = "args" not in case.entry
        if is_generated and (case.dtype != dtypes_of(case.entry)[0] or not case.is_small):
            continue
        whole = [to_torch(output) for output in run(case, wherry_tensors(case))]
        for axis, outputs in cut_results(case):
            cuts += 1
            for got, want in zip(map(to_torch, outputs), whole, strict=True):
                if want is not None and not identical(got, want):
                    wrong = difference(got, want, 4 * tolerance_of(case, want.dtype))
                    assert got.dtype == want.dtype and not wrong, f"{case}, axis {axis}: {wrong}"
    assert cuts > 0, "no sample has an axis to cut"
