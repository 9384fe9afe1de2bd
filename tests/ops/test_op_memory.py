"""What every declared op says about memory is true."""

import numpy as np
import pytest
import torch
from op_bridge import (
    difference,
    identical,
    run,
    threads,
    to_torch,
    tolerance_of,
    torch_dtype,
    wherry_tensors,
)
from op_memory import FILLS, accepted, assert_same, check_reuse, inferred, run_kernel
from op_samples import Sampler
from op_table import Case, cases, every_op

from wherry import _C


def thread_counts(case):
    return (3,) if case.is_small else (1, 2, 3)


@every_op(lambda schema: not schema.view)
def test_kernel_writes_all_of_its_outputs_and_nothing_else(name):
    for case in map(accepted, cases(name)):
        with threads(1):
            alone = run_kernel(case, FILLS[0])
        for count in thread_counts(case):
            with threads(count):
                results = run_kernel(case, FILLS[1])
                if not all(map(np.array_equal, results, alone)):
                    assert_same(case, results, run_kernel(case, FILLS[0]), "from run to run")
                    assert_close_across_threads(case, results, alone)


def assert_close_across_threads(case, results, alone):
    # The planner cuts elementwise ops into tiles, which must not change a bit.
    assert not case.schema.elementwise, f"{case} depends on the number of threads"
    for layout, *both in zip(inferred(case)[0], results, alone):
        if layout:
            a, b = (torch.tensor(bits).view(torch_dtype(layout[2])) for bits in both)
            wrong = difference(a, b, 4 * tolerance_of(case, a.dtype))
            assert not wrong, f"{case} depends on the number of threads: {wrong}"


@every_op(lambda schema: schema.reuse)
def test_output_may_lie_on_each_input_that_it_names(name):
    reuse = _C.schema(name).reuse
    tried = set()
    for case in map(accepted, cases(name)):
        for count in thread_counts(case):
            with threads(count):
                tried |= check_reuse(case, reuse)
    declared = {(output, argument) for output in reuse for argument in reuse[output]}
    assert tried == declared, f"no sample of {name} exercises {declared - tried}"


@pytest.mark.parametrize(
    ("name", "planted", "arguments"),
    [
        ("flip", "x", lambda randn: {"x": randn(7, 11), "dims": [1]}),
        (
            "index_select",
            "x",
            lambda randn: {"x": randn(9, 5), "dim": 0, "index": torch.arange(9).roll(1)},
        ),
    ],
)
def test_a_wrong_permission_is_caught(name, planted, arguments):
    case = Case(_C.schema(name), {}, torch.float32, arguments(Sampler(torch.float32, 0).randn))
    with pytest.raises(AssertionError, match=f"out changes when out lies on {planted}"):
        check_reuse(case, {"out": [planted]})


@every_op(lambda schema: schema.inplace)
def test_inplace_form_leaves_the_result_in_its_target(name):
    tried = 0
    for case in cases(name):
        keys = [(target, None) for target in case.schema.inplace]
        expected = [to_torch(output) for output in run(case, wherry_tensors(case))]
        pairs = [(key, want) for key, want in zip(keys, expected) if want is not None]
        originals = case.tensors()
        if not all(can_hold(originals[key], want) for key, want in pairs):
            continue
        tensors = wherry_tensors(case)
        run(case, tensors, "_")
        for key, want in pairs:
            got = to_torch(tensors[key])
            assert identical(got, want.to(got.dtype)), f"{case}: {key[0]} is not the result"
        tried += 1
    assert tried


def can_hold(target, result):
    repeats = any(n > 1 and step == 0 for n, step in zip(target.shape, target.stride()))
    return (
        target.shape == result.shape and torch.can_cast(result.dtype, target.dtype) and not repeats
    )
