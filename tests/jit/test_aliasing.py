"""Static mode gives any mix of views and writes the meaning that it has eagerly."""

import re

import alias_programs as programs
import numpy as np
import pytest
import torch

import wherry

SEEDS = 150


@pytest.fixture(autouse=True)
def low_thresholds():
    """Even these tiny values are recomputed where that is allowed."""
    wherry._C.set_plan_thresholds(redo_bytes=1)
    yield
    wherry._C.set_plan_thresholds()


def static(function):
    return wherry.to_static(function, verify=True)


def sharing(arrays):
    return [[np.shares_memory(a, b) for b in arrays] for a in arrays]


@pytest.mark.parametrize("block", range(4))
@pytest.mark.parametrize("make", [wherry.tensor, wherry.from_numpy])
def test_values_and_aliases_are_numpys(block, make):
    for seed in range(block * SEEDS, (block + 1) * SEEDS):
        data, steps, returned = programs.generate(seed)

        def program(*inputs, steps=steps, returned=returned):
            tensors = programs.run(steps, inputs)
            return [tensors[i] for i in returned]

        arrays = list(data.copy())
        expected = program(*programs.inputs_of(*arrays)) + arrays
        for function in (program, static(program)):
            bases = [make(array) for array in data.copy()]
            actual = [t.numpy() for t in function(*programs.inputs_of(*bases)) + bases]
            for mine, right in zip(actual, expected):
                np.testing.assert_allclose(mine, right, rtol=1e-12, err_msg=f"seed {seed}")
            assert sharing(actual) == sharing(expected), f"seed {seed}"


def differentiate(T, seed, wrap, backward_inside):
    """The loss and the gradients, or the error with its places left out."""
    data, steps, returned = programs.generate(seed, length=8)
    leaves = [T.tensor(array, requires_grad=True) for array in data]

    def program(*inputs):
        tensors = programs.run(steps, inputs)
        loss = sum((tensors[i] * (i + 1)).sin().sum() for i in returned) + inputs[2].sum()
        if backward_inside:
            loss.backward()
        return loss

    try:
        loss = wrap(program)(*programs.inputs_of(*(leaf * 1 for leaf in leaves)))
        if not backward_inside:
            loss.backward()
    except RuntimeError as error:
        return re.sub(r" \(called at .*?\)", "", str(error))
    grads = [np.zeros((4, 4)) if x.grad is None else x.grad.numpy() for x in leaves]
    return np.concatenate([loss.detach().numpy().reshape(1), np.ravel(grads)])


@pytest.mark.parametrize("backward_inside", [True, False])
def test_gradients_and_errors_are_eager_modes(backward_inside):
    errors = 0
    for seed in range(2 * SEEDS):
        eager = differentiate(wherry, seed, lambda f: f, backward_inside)
        planned = differentiate(wherry, seed, static, backward_inside)
        if isinstance(eager, str):
            errors += 1
            assert planned == eager, f"seed {seed}"
        else:
            np.testing.assert_allclose(
                planned, eager, rtol=1e-9, atol=1e-12, err_msg=f"seed {seed}"
            )
    assert 10 < errors < SEEDS


def test_gradients_through_writes_are_pytorchs():
    compared = 0
    for seed in range(3 * SEEDS):
        theirs = differentiate(torch, seed, lambda f: f, True)
        if isinstance(theirs, str):
            continue
        ours = differentiate(wherry, seed, lambda f: f, True)
        assert not isinstance(ours, str), f"seed {seed}: {ours}"
        # PyTorch leaves a write undefined if its operand overlaps it; then the losses differ.
        if np.isclose(ours[0], theirs[0]):
            compared += 1
            np.testing.assert_allclose(ours, theirs, rtol=1e-9, atol=1e-12, err_msg=f"seed {seed}")
    assert compared > SEEDS


def test_refilling_an_array_while_recording_leaves_earlier_reads_alone():
    buffer = np.zeros(4, np.float32)

    @static
    def total():
        result = wherry.zeros(4)
        for value in (1, 10, 100):
            buffer[:] = value
            result = result + wherry.from_numpy(buffer)
        return result

    assert total().tolist() == [111] * 4


def test_two_tensors_on_one_array_see_each_others_writes():
    array = np.arange(6, dtype=np.float32)

    @static
    def shift(a, b):
        a.add_(10)
        return b * 2

    assert shift(wherry.from_numpy(array[:4]), wherry.from_numpy(array[2:])).tolist() == [
        24,
        26,
        8,
        10,
    ]
    assert array.tolist() == [10, 11, 12, 13, 4, 5]


def test_numpy_gives_a_read_only_copy_while_recording():
    @static
    def peek(x):
        array = x.add_(1).numpy()
        x.add_(1)
        return array

    x = wherry.zeros(2)
    array = peek(x)
    assert (array.tolist(), array.flags.writeable, x.tolist()) == ([1, 1], False, [2, 2])
