"""What a tensor does beside arithmetic: conversions, copies, printing and scripts' idioms."""

import copy
import pickle

import numpy as np
import pytest
import torch

import wherry
from wherry.testing import assert_close


def test_import_loads_neither_the_engine_nor_numpy_until_needed(run_python):
    run_python("""
        import sys, wherry
        assert "wherry._C" not in sys.modules
        layer = wherry.nn.Linear(2, 2)
        wherry.nn.functional.relu(layer(wherry.tensor([[1.0, 2.0]]))).sum().backward()
        print(layer.weight.grad[0, [1]])
        assert "numpy" not in sys.modules
    """)


def test_unknown_names_and_keywords_raise():
    with pytest.raises(AttributeError, match="no_such"):
        _ = wherry.no_such
    with pytest.raises(TypeError, match="names"):
        wherry.zeros(2, names=("a",))
    with pytest.raises(RuntimeError, match="CPU only"):
        wherry.zeros(2, device="cuda")
    with pytest.raises(RuntimeError, match="CPU only"):
        wherry.zeros(2).cuda()


def test_a_script_for_any_machine_picks_the_cpu():
    device = wherry.device("cuda" if wherry.cuda.is_available() else "cpu")
    x = wherry.ones(2, device=device)
    assert x.to(device, non_blocking=True) is x
    assert x.device == device and str(x.device) == "cpu" and not wherry.backends.mps.is_available()
    assert x.to(device, copy=True).data_ptr() != x.data_ptr()


@pytest.mark.parametrize(
    "source",
    [
        "T.tensor(3.5)",
        "T.tensor([1.0, 20.0, float('nan'), -float('inf')])",
        "T.tensor([[1e-6, 1.0], [2.0, 3e9]])",
        "T.arange(24).view(2, 3, 4) - 5",
        "T.arange(40) / 8",
        "T.arange(4000.0).view(2, 40, 50) / 4 + 100",
        "T.arange(2000)",
        "T.tensor([True, False])",
        "T.arange(13, dtype=T.float64)",
        "T.zeros(0, 3), T.zeros(0, dtype=T.int64), T.zeros(2)",
        "T.ones(2, requires_grad=True)",
        "T.nn.Parameter(T.ones(1))",
        "T.ones(2, 3).shape, T.ones(2, 3).shape[1:], T.device('cpu'), T.channels_last",
        "f'{T.tensor(1.256):.2f} {T.tensor(3)} {T.ones(1)}'",
    ],
)
def test_printing_is_pytorchs(source):
    ours, theirs = (repr(eval(source, {"T": T})) for T in (wherry, torch))
    assert ours == theirs.replace("torch", "wherry")


def test_print_options_apply():
    wherry.set_printoptions(precision=1)
    try:
        assert repr(wherry.tensor([0.26])) == "tensor([0.3])"
    finally:
        wherry.set_printoptions(profile="default")


@pytest.mark.parametrize("name", ["float16", "bfloat16", "float32", "float64", "int32", "uint8"])
def test_limits_are_pytorchs(name):
    kind, fields = ("finfo", "eps tiny resolution") if "float" in name else ("iinfo", "")
    ours, theirs = (getattr(T, kind)(getattr(T, name)) for T in (wherry, torch))
    for field in f"min max bits {fields}".split():
        assert getattr(ours, field) == pytest.approx(getattr(theirs, field), rel=1e-9, abs=0)


def test_numpy_shares_memory_and_tensor_copies_it():
    array = np.arange(6, dtype=np.float32).reshape(2, 3)
    shared, also, copied = wherry.from_numpy(array), wherry.as_tensor(array), wherry.tensor(array)
    shared.T.numpy()[0, 1] = 9
    assert array[1, 0] == also[1, 0] == 9 and copied[1, 0] == 3
    assert wherry.tensor(array[:, ::-1]).tolist() == array[:, ::-1].tolist()
    assert wherry.tensor([array[0], array[1]]).dtype == wherry.float32
    assert wherry.tensor(np.int16([1, 2]), dtype=wherry.int64).tolist() == [1, 2]
    assert wherry.tensor(np.float64(2)).dtype == wherry.float64
    with pytest.raises(RuntimeError, match="detach"):
        np.asarray(wherry.ones(1, requires_grad=True))


def test_numpy_operands_and_indices_give_tensors():
    x, array = wherry.arange(3.0), np.float32([1, 1, 1])
    for result in (x + array, array + x, np.float32(1) + x, x + np.int64(1)):
        assert_close(result, wherry.tensor([1.0, 2.0, 3.0]))
    assert x[np.array([2, 0])].tolist() == [2, 0] and x[np.int64(1)] == 1
    assert x[np.array([True, False, True])].tolist() == [0, 2]
    x[:2] = np.array([7, 8])
    assert x.tolist() == [7, 8, 2]
    assert (x == None) is False  # noqa: E711
    with pytest.raises(TypeError):
        x + "text"


@pytest.mark.parametrize("data", ["text", None, [None], [1, "a"], {"a": 1}, np.array(["a"])])
def test_what_is_not_numbers_is_refused(data):
    with pytest.raises(TypeError):
        wherry.tensor(data)


def test_a_list_that_holds_itself_is_refused():
    data = []
    data.append(data)
    with pytest.raises(ValueError, match="nested"):
        wherry.tensor(data)


def test_dlpack_shares_memory_both_ways():
    x = wherry.zeros(2, 3)
    torch.from_dlpack(x.T)[2, 0] = 1
    np.from_dlpack(x)
    theirs = torch.zeros(2, dtype=torch.bfloat16)
    wherry.from_dlpack(theirs).add_(2)
    assert x[0, 2] == 1 and theirs.tolist() == [2, 2]
    assert wherry.from_dlpack(wherry.to_dlpack(x)).data_ptr() == x.data_ptr()


def test_frombuffer_shares_a_writable_buffer():
    data = bytearray(12)
    wherry.frombuffer(data, dtype=wherry.int32, offset=4, count=1).fill_(7)
    assert data[4] == 7
    with pytest.raises(ValueError, match="do not hold"):
        wherry.frombuffer(data, dtype=wherry.float64)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_copies_are_independent_and_keep_attributes(duplicate):
    x = wherry.arange(6, dtype=wherry.bfloat16).view(2, 3).T.requires_grad_()
    x.note = ["kept"]
    first, second, empty, function = duplicate([x, x, wherry.zeros(0, 2), wherry.relu])
    assert first is second and first.requires_grad and first.note == ["kept"]
    assert_close(first, x)
    first.data.zero_()
    assert x.sum() == 15 and empty.shape == (0, 2) and function is wherry.relu


def test_data_hides_a_write_from_autograd():
    w = wherry.ones(2, requires_grad=True)
    loss = (w * w).sum()
    w.data -= 3
    loss.backward()
    assert w.grad.tolist() == [-4, -4]


def test_a_hook_runs_until_it_is_removed():
    w = wherry.ones(1, requires_grad=True)
    with w.register_hook(lambda grad: grad * 10):
        w.sum().backward()
    w.sum().backward()
    assert w.grad.item() == 11
    assert not (w * 2).detach_().requires_grad


def test_memory_formats_change_strides_and_no_value():
    x = wherry.randn(2, 3, 4, 5)
    last = x.to(memory_format=wherry.channels_last)
    assert last.stride() == (60, 1, 15, 3) == wherry.empty_like(last).stride()
    assert last.is_contiguous(memory_format=wherry.channels_last) and not last.is_contiguous()
    assert last.contiguous().stride() == x.stride() and last.equal(x)


def test_the_default_dtype_applies_to_new_tensors():
    wherry.set_default_dtype(wherry.float64)
    try:
        made = wherry.tensor([0.1]), wherry.rand(1), wherry.arange(2.0), wherry.full((1,), 0.5)
        assert {x.dtype for x in made} == {wherry.get_default_dtype()} and made[0].item() == 0.1
    finally:
        wherry.set_default_dtype(wherry.float32)


def test_python_protocols():
    x = wherry.arange(3)
    assert [int(item) for item in x] == [0, 1, 2] and 2 in x and len(x) == 3
    assert ["a", "b"][x[1]] == "b" and {x: 1}[x] == 1 and x.shape[:1].numel() == 3
    assert isinstance(x, wherry.LongTensor) and not isinstance(x, wherry.FloatTensor)
    with pytest.raises(RuntimeError, match="ambiguous"):
        bool(x)


def test_indexing_and_masked_writes_read_no_value_while_recording(monkeypatch):
    def step(x):
        x[x < 0] = 0
        x[:, wherry.tensor([0, 1])] += 1
        return x.masked_scatter(x > 1, x).median(1).values + x.softmax(1).multinomial(1).sum() * 0

    monkeypatch.setattr(wherry.Tensor, "item", None, raising=False)
    result = wherry.to_static(step)(wherry.tensor([[-1.0, 2.0, 3.0]]))
    assert result.tolist() == [1.0]


def test_assert_close_says_where_and_by_how_much():
    with pytest.raises(AssertionError, match=r"\['a'\]: 1 of 2 elements differ, by up to 0.5"):
        assert_close({"a": wherry.tensor([1, 2.5])}, {"a": wherry.tensor([1, 2.0])})
