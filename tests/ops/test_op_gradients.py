"""Every declared gradient is PyTorch's, is the derivative, and reads only what it saves."""

import math

import pytest
import torch
from op_bridge import (
    difference,
    gradients,
    laid_out_like,
    memory_of,
    run,
    seed_for,
    to_torch,
    tolerance_of,
    wherry_tensors,
)
from op_reference import assert_like_pytorch
from op_samples import Sampler
from op_table import ENTRIES, cases, dtypes_of, every_op, has_edges, has_reference

import wherry
from wherry import _ops

FLOATS = [torch.float32, torch.float64, torch.bfloat16, torch.float16]
# For each dtype, the step of a central difference and the error that it is allowed.
STEPS = {torch.float64: (1e-6, 1e-6), torch.float32: (2e-3, 1e-2)}


def wherry_gradients(case, keys):
    """None if the output is not differentiable, as after a cast to integers."""
    tensors = wherry_tensors(case, keys)
    output = run(case, tensors)[0]
    if not keys or not output.dtype.is_floating_point:
        return None
    return dict(zip(keys, gradients(output, [tensors[key] for key in keys])))


def torch_gradients(case):
    leaves = {key: case.tensors()[key].detach().requires_grad_() for key in case.differentiable()}
    output = case.replaced(leaves).reference()[0]
    loss = (output * seed_for(output.shape, output.dtype)).sum()
    return torch.autograd.grad(loss, list(leaves.values()), materialize_grads=True)


def check_gradients(case):
    if found := wherry_gradients(case, case.differentiable()):
        named = {f"the gradient of {key}": gradient for key, gradient in found.items()}
        assert_like_pytorch(case, named, torch_gradients, slack=4)


@pytest.mark.filterwarnings("ignore:.*degrees of freedom")
@every_op(lambda schema: schema.differentiable and has_reference(schema))
def test_gradients_match_pytorch(name):
    for case in cases(name, FLOATS):
        if "torch" in case.entry:
            check_gradients(case)


def has_first_order_edges(schema):
    return not schema.name.endswith("_backward") and any(map(has_edges, ENTRIES[schema.name]))


@every_op(lambda schema: schema.differentiable and has_first_order_edges(schema))
def test_gradients_at_nan_infinities_and_zeros_match_pytorch(name):
    for case in cases(name, [torch.float32], edges=True):
        if has_edges(case.entry):
            check_gradients(case)


def has_derivative(entry):
    return entry.get("finite_differences", True) and STEPS.keys() & dtypes_of(entry)


def slope_along(case, key, direction, step):
    """Of the output's weighted sum. The memory is moved, so that expanded tensors stay so."""
    x = case.tensors()[key]
    ends = []
    for sign in (1, -1):
        moved = case.replaced({key: laid_out_like(x, memory_of(x) + sign * step * direction)})
        ends.append(to_torch(run(moved, wherry_tensors(moved))[0]).double())
    change = (ends[0] - ends[1]).nan_to_num(0) * seed_for(ends[0].shape, torch.float64)
    return change.sum().item() / (2 * step)


@every_op(lambda schema: schema.differentiable and any(map(has_derivative, ENTRIES[schema.name])))
def test_gradients_match_finite_differences(name):
    tried = 0
    for case in cases(name, STEPS):
        finest = torch.float64 if torch.float64 in dtypes_of(case.entry) else torch.float32
        if case.dtype != finest or not case.is_small or not has_derivative(case.entry):
            continue
        if run(case, wherry_tensors(case))[0].dtype.itemsize < finest.itemsize:
            continue
        step, tolerance = STEPS[finest]
        sampler = Sampler(finest, 1)
        for key, gradient in (wherry_gradients(case, case.differentiable()) or {}).items():
            x = case.tensors()[key]
            for _ in range(2 if x.dtype == finest else 0):
                direction = sampler.randn(memory_of(x).numel())
                terms = gradient.double() * laid_out_like(x, direction)
                claimed, measured = terms.sum().item(), slope_along(case, key, direction, step)
                assert abs(claimed - measured) <= tolerance * (1 + terms.norm().item()), (
                    f"{case}: the slope along {key} is {measured}, and the gradient says {claimed}"
                )
                tried += 1
    assert tried, f"{name} has no small sample to take differences of"


def poison(tensor):
    count = tensor._storage_bytes // tensor.element_size()
    with wherry.no_grad():
        memory = _ops.as_strided(_ops.detach(tensor), [count], [1], 0)
        _ops.copy_(memory, math.nan if tensor.dtype.is_floating_point else 0)


@every_op(lambda schema: schema.differentiable)
def test_each_gradient_ignores_what_it_does_not_save(name):
    for case in cases(name, [torch.float32]):
        expected = case.is_small and wherry_gradients(case, case.differentiable())
        for key in expected or []:
            tensors = wherry_tensors(case, [key])
            outputs = run(case, tensors)
            saved = case.schema.saves([key[0]])
            for (argument, _), tensor in tensors.items():
                if argument not in saved:
                    poison(tensor)
            for label, output in zip(case.schema.outputs, outputs):
                if output is not None and label not in saved:
                    poison(output)
            (got,) = gradients(outputs[0], [tensors[key]])
            wrong = difference(got, expected[key], tolerance_of(case, got.dtype))
            assert not wrong, f"{case}: with only {saved} intact, the gradient of {key}: {wrong}"


@pytest.mark.parametrize("which", [0, 1])
def test_no_output_of_a_backward_op_without_a_formula_passes_for_a_constant(which):
    inputs = [wherry.ones(3, requires_grad=True) for _ in range(2)]
    slopes = wherry.autograd.grad(_ops.swiglu(*inputs).sum(), inputs, create_graph=True)
    with pytest.raises(NotImplementedError, match="swiglu_backward"):
        (slopes[which] * inputs[0]).sum().backward()
