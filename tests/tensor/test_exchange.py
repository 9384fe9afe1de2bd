"""Values on their way in from Python and NumPy, and out again."""

import numpy as np
import pytest
import torch

import wherry


@pytest.mark.parametrize(
    "dtype", ["float64", "float32", "float16", "int64", "int32", "uint8", "bool"]
)
def test_numpy_shares_memory_both_ways(dtype):
    array = np.zeros((4, 6), dtype)[1:, ::2].T
    tensor = wherry.from_numpy(array)
    assert (tensor.dtype, tensor.shape) == (getattr(wherry, dtype), (3, 3))
    tensor[1, 2] = 1
    assert array[1, 2] == 1 and array.sum() == 1
    assert np.shares_memory(tensor.numpy(), array)


def test_an_array_keeps_its_tensor_alive():
    before = wherry.memory.allocated()
    array = (wherry.ones(100_000) * 3)[5:].numpy()
    wherry.ones(100_000)
    assert (array == 3).all()
    del array
    assert wherry.memory.allocated() == before


def test_dlpack_shares_memory_with_pytorch():
    ours = wherry.zeros(2, 3, dtype=wherry.bfloat16).t()
    theirs = torch.from_dlpack(ours)
    theirs[2, 1] = 5
    wherry.from_dlpack(theirs)[0, 0] = 7
    assert ours.tolist() == theirs.tolist() == [[7, 0], [0, 0], [0, 5]]


def test_a_read_only_array_is_not_written():
    array = np.ones(3)
    array.flags.writeable = False
    with pytest.raises(RuntimeError, match="read-only"):
        wherry.from_numpy(array).add_(1)


@pytest.mark.parametrize(
    ("array", "error"),
    [
        (np.ones(3)[::-1], ValueError),
        (np.ones(3, np.complex64), TypeError),
        (np.ones(3, ">f4"), (TypeError, ValueError)),
        (np.array(["a"]), TypeError),
    ],
)
def test_arrays_that_cannot_be_shared_are_refused(array, error):
    with pytest.raises(error):
        wherry.from_numpy(array)


@pytest.mark.parametrize(
    "data", [3, 2.5, True, [], [[], []], [[1, 2.0]], [True, 2], (2**62 + 1,), range(3)]
)
def test_lists_become_pytorchs_tensors(data):
    ours, theirs = wherry.tensor(data), torch.tensor(data)
    assert (ours.tolist(), ours.shape) == (theirs.tolist(), theirs.shape)
    assert f"torch.{ours.dtype.name}" == str(theirs.dtype)


def test_bad_lists_are_refused():
    endless = []
    endless.append(endless)
    for data in ([[1], [1, 2]], [1, [2]], [[1], 2], [[], [1]], endless):
        with pytest.raises(ValueError, match="tensor: "):
            wherry.tensor(data)
    with pytest.raises(TypeError, match="str"):
        wherry.tensor(["1"])
    with pytest.raises(RuntimeError, match="overflow"):
        wherry.tensor([2**40], dtype=wherry.int32)


def test_a_random_result_does_not_depend_on_threads():
    threads, results = wherry.get_num_threads(), []
    try:
        for count in (1, 3):
            wherry.set_num_threads(count)
            wherry.manual_seed(5)
            results.append(wherry.randn(300_001))
    finally:
        wherry.set_num_threads(threads)
    assert wherry.equal(*results)
    assert not wherry.equal(results[0], wherry.randn(300_001))


def test_a_signal_interrupts_backward(run_python):
    output = run_python("""
        import signal
        import wherry

        x = y = wherry.ones(4, requires_grad=True)
        for _ in range(200_000):
            y = y.sin()
        loss = y.sum()
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        signal.setitimer(signal.ITIMER_REAL, 0.02)
        try:
            loss.backward()
        except KeyboardInterrupt:
            print(x.grad, wherry.is_grad_enabled())
    """)
    assert output.split() == ["None", "True"]
