"""Runs entries of PyTorch's OpInfo list on wherry, in float32, and compares values and gradients.

`python tests/tensor/opinfo.py [PATTERN]` prints the outcomes of the entries that match. opinfo.txt
has those of all, and `tools/describe_api.py` writes docs/supported.md from it.
"""

import functools
import re
import sys
import types
import warnings

import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._pytree import tree_leaves, tree_map

import wherry

ENTRIES = {op.full_name: op for op in op_db if op.supports_dtype(torch.float32, "cpu")}
# Their values are random or undefined, so only shapes and dtypes can agree.
UNDEFINED = re.compile(
    r"empty|^rand|^normal|bernoulli|multinomial|^(uniform|cauchy|exponential|geometric|log_normal)$"
    r"|dropout|rrelu|^resize"
)


class Refused(Exception):
    """A dtype that wherry lacks."""


def _named(name):
    try:
        return functools.reduce(getattr, name.split("."), wherry)
    except AttributeError:
        return None


def _function(op):
    """wherry's counterpart, or None. Wrappers are kept, with wherry in PyTorch's place."""
    name = op.name
    found = (
        _named(name)
        or getattr(wherry.Tensor, name, None)
        or getattr(wherry.Tensor, name + "_", None)
    )
    code = getattr(op.op, "__code__", None)
    if found is None or code is None or "testing" not in code.co_filename:
        is_method = getattr(op.op, "__objclass__", None) or name.startswith("__")
        return getattr(wherry.Tensor, name, None) if is_method else found
    scope = {**op.op.__globals__, "torch": wherry}
    scope["wrapper_set_seed"] = lambda function, *args, **kwargs: function(*args, **kwargs)
    return types.FunctionType(code, scope, None, op.op.__defaults__, op.op.__closure__)


def _ours(value):
    if isinstance(value, torch.Tensor):
        if value.layout != torch.strided:
            raise Refused
        dtype, x = _ours(value.dtype), value.detach()
        # The whole storage, since as_strided sees it.
        whole = x.as_strided((x.untyped_storage().nbytes() // x.itemsize,), (1,), 0).clone()
        copy = wherry.from_dlpack(whole) if len(whole) else wherry.zeros(0, dtype=dtype)
        copy = copy.clone().as_strided(x.shape, x.stride(), x.storage_offset() if x.numel() else 0)
        return copy.detach().requires_grad_(value.requires_grad)
    if isinstance(value, torch.dtype | torch.memory_format | torch.layout):
        if not hasattr(wherry, name := str(value).removeprefix("torch.")):
            raise Refused
        return getattr(wherry, name)
    if isinstance(value, complex):
        raise Refused
    if isinstance(value, torch.nn.Module):
        return getattr(wherry.nn, type(value).__name__)()
    return str(value) if isinstance(value, torch.device) else value


def _theirs(value):
    return (
        torch.from_dlpack(wherry.to_dlpack(value.detach().clone()))
        if isinstance(value, wherry.Tensor)
        else value
    )


def _leaves(value):
    if isinstance(value, tuple | list):
        return [leaf for item in value for leaf in _leaves(item)]
    return [value]


def _assert_same(ours, theirs):
    # An element that is small by cancellation has the rounding error of the large ones.
    values = torch.as_tensor(theirs).detach().double().nan_to_num(0, 0, 0)
    atol = 2e-4 + 1e-6 * min(float(values.abs().max()) if values.numel() else 0, 1e4)
    torch.testing.assert_close(_theirs(ours), theirs, rtol=1e-3, atol=atol, equal_nan=True)


def _check(op, function, sample):
    given = (sample.input, sample.args, sample.kwargs)
    x, args, kwargs = converted = tree_map(_ours, given)
    first = sample.input
    if op.name == "nn.functional.ctc_loss":
        # PyTorch's gradient is right only once it has passed through a log_softmax.
        x, first = x.log_softmax(-1), first.log_softmax(-1)
    expected = op(first, *sample.args, **sample.kwargs)
    tree_map(_ours, _leaves(expected))
    result = function(x, *args, **kwargs)
    pairs = list(zip(_leaves(result), _leaves(expected), strict=True))
    if UNDEFINED.search(op.name) or sample.kwargs.get("dropout_p"):
        for ours, theirs in pairs:
            assert (ours.shape, ours.dtype) == (theirs.shape, _ours(theirs.dtype))
        return
    for ours, theirs in pairs:
        _assert_same(ours, theirs)
    pairs = [pair for pair in pairs if getattr(pair[1], "requires_grad", False)]
    inputs = [
        pair
        for pair in zip(tree_leaves(converted), tree_leaves(given))
        if getattr(pair[1], "requires_grad", False)
    ]
    if not (pairs and inputs):
        return
    weights = [torch.rand_like(theirs) for _, theirs in pairs]
    results, leaves = list(zip(*pairs)), list(zip(*inputs))
    options = {"allow_unused": True, "materialize_grads": True}
    expected = torch.autograd.grad(results[1], leaves[1], weights, **options)
    result = wherry.autograd.grad(results[0], leaves[0], list(map(_ours, weights)), **options)
    for ours, theirs in zip(result, expected, strict=True):
        _assert_same(ours, theirs)


def outcome(name):
    """ "matches", "partly" if some samples are refused, "refused" or "absent". Raises if wrong."""
    op = ENTRIES[name]
    if (function := _function(op)) is None:
        return "absent"
    torch.manual_seed(0)
    differentiable = op.supports_autograd and torch.float32 in op.supported_backward_dtypes("cpu")
    matched = refused = 0
    for sample in op.sample_inputs("cpu", torch.float32, differentiable):
        try:
            with warnings.catch_warnings(action="ignore"):
                _check(op, function, sample)
            matched += 1
        except (NotImplementedError, Refused):
            refused += 1
        except Exception as error:
            error.add_note(f"{name} on {sample.summary()}")
            raise
    return "refused" if not matched else "partly" if refused else "matches"


if __name__ == "__main__":
    for name in sorted(filter(re.compile(sys.argv[1] if sys.argv[1:] else "").search, ENTRIES)):
        try:
            print(name, outcome(name), flush=True)
        except Exception as error:
            print(name, "wrong", flush=True)
            print(f"{error!r:.300}", *getattr(error, "__notes__", ()), file=sys.stderr)
