"""Runs a case on wherry, and compares results with PyTorch's."""

import contextlib

import torch

import wherry
from wherry import _C, _ops

TOLERANCES = {
    torch.float64: 1e-10,
    torch.float32: 1e-5,
    torch.float16: 2e-3,
    torch.bfloat16: 1.6e-2,
}


def wherry_dtype(dtype):
    return getattr(wherry, str(dtype).removeprefix("torch."))


def torch_dtype(dtype):
    return getattr(torch, dtype.name)


def memory_of(tensor):
    """A PyTorch tensor's whole storage, flat."""
    return torch.empty(0, dtype=tensor.dtype).set_(tensor.untyped_storage())


def laid_out_like(model, memory):
    return memory.as_strided(model.shape, model.stride(), model.storage_offset())


def to_wherry(tensor):
    """A copy with the same strides and offset, in memory that wherry owns."""
    memory = memory_of(tensor.detach())
    if memory.numel() == 0:
        return _C.zeros(tensor.shape, wherry_dtype(tensor.dtype))
    raw = _C.copy_of_array(memory.view(torch.uint8).numpy())
    typed = _ops.view_dtype(raw, wherry_dtype(tensor.dtype))
    return _ops.detach(
        _ops.as_strided(typed, tensor.shape, tensor.stride(), tensor.storage_offset())
    )


def to_torch(tensor):
    if tensor is None:
        return None
    dtype = torch_dtype(tensor.dtype)
    if tensor.numel() == 0:
        return torch.zeros(tuple(tensor.shape), dtype=dtype)
    return torch.frombuffer(bytearray(tensor._tobytes()), dtype=dtype).reshape(tuple(tensor.shape))


def wherry_tensors(case, differentiated=()):
    tensors = {key: to_wherry(tensor) for key, tensor in case.tensors().items()}
    for key in differentiated:
        tensors[key].requires_grad = True
    return tensors


def wherry_arguments(case, tensors):
    arguments = {
        name: wherry_dtype(value) if isinstance(value, torch.dtype) else value
        for name, value in case.replaced(tensors).arguments.items()
    }
    name, kind, _ = case.schema.arguments[-1]
    if kind == "Random":
        arguments[name] = _C.Generator().manual_seed(1).draw()
    return arguments


def run(case, tensors, suffix=""):
    """The op's outputs, as a list."""
    result = getattr(_ops, case.schema.name + suffix)(**wherry_arguments(case, tensors))
    return list(result) if isinstance(result, tuple) else [result]


def seed_for(shape, dtype):
    """A gradient for an output, which is exact in every dtype."""
    count = torch.Size(shape).numel()
    return ((torch.arange(count) * 37 % 61 - 29.5) / 16).reshape(tuple(shape)).to(dtype)


def gradients(output, inputs):
    """wherry's, as PyTorch tensors."""
    seed = to_wherry(seed_for(output.shape, torch_dtype(output.dtype)))
    found = wherry.autograd.grad([output], inputs, [seed], allow_unused=True)
    return [to_torch(wherry.zeros_like(x) if g is None else g) for x, g in zip(inputs, found)]


def difference(actual, expected, tolerance):
    """None if they are close, and otherwise the first place where they are not.

    Sums cancel, so an error is also measured against the median size of the elements.
    """
    if actual.shape != expected.shape:
        return f"the shape is {list(actual.shape)}, not {list(expected.shape)}"
    expected = expected.detach().to(actual.dtype)
    if torch.equal(actual, expected):
        return None
    if actual.is_floating_point():
        wide = torch.promote_types(actual.dtype, torch.float32)
        actual, expected = actual.to(wide), expected.to(wide)
        typical = expected.nan_to_num(0, 0, 0).abs().flatten()[:1000].median().item()
        wrong = ~torch.isclose(actual, expected, tolerance, tolerance * max(1, typical), True)
    else:
        wrong = actual != expected
    if not wrong.any():
        return None
    at = tuple(wrong.nonzero()[0].tolist())
    return f"{wrong.sum()} differ; at {at}, {actual[at].item()} should be {expected[at].item()}"


def tolerance_of(case, *dtypes):
    coarsest = max(TOLERANCES.get(dtype, 0) for dtype in (case.dtype, *dtypes))
    return coarsest * case.entry.get("tolerance", 1)


def identical(a, b):
    """NaNs of any payload are the same, and so are the two zeros."""
    return (a.dtype, a.shape) == (b.dtype, b.shape) and difference(a, b, 0) is None


@contextlib.contextmanager
def threads(count):
    before = _C.get_num_threads()
    _C.set_num_threads(count)
    try:
        yield
    finally:
        _C.set_num_threads(before)
