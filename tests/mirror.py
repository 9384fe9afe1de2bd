"""Runs one piece of source on wherry and on PyTorch, and compares what comes out."""

import numpy as np
import torch

import wherry


def names(T, dtype=np.float32):
    """What a case sees. `r` gives random leaves that require gradients, and `u` uniform ones."""
    rng = np.random.default_rng(0)
    leaves = []

    def leaf(values):
        leaves.append(T.from_numpy(np.asarray(values, dtype)).requires_grad_())
        return leaves[-1]

    return {
        "T": T,
        "nn": T.nn,
        "F": T.nn.functional,
        "leaves": leaves,
        "r": lambda *shape: leaf(rng.standard_normal(shape)),
        "u": lambda *shape: leaf(rng.uniform(0.05, 0.95, shape)),
        "c": lambda *shape: T.from_numpy(rng.uniform(0.05, 0.95, shape).astype(dtype)),
        "ints": lambda high, *shape: T.from_numpy(rng.integers(0, high, shape)),
        "signs": lambda *shape: T.from_numpy(rng.choice([-1, 1], shape).astype(dtype)),
        "last": lambda x: x.movedim(1, -1).contiguous().movedim(-1, 1),
        "args": lambda *args, **kwargs: (args, kwargs),
    }


def tensors_in(value):
    if isinstance(value, (tuple, list)):
        return [tensor for item in value for tensor in tensors_in(item)]
    return [] if value is None else [value]


def assert_same(ours, theirs, tolerance=1e-5, what=""):
    """`tolerance` is relative to the largest element, or to 1."""
    assert (ours is None) == (theirs is None), what
    if ours is None:
        return
    a, b = ours.detach().numpy(), theirs.detach().numpy()
    assert (a.shape, a.dtype) == (b.shape, b.dtype), what
    scale = max(np.abs(b[np.isfinite(b)]).max(initial=0), 1)
    np.testing.assert_allclose(a, b, rtol=0, atol=tolerance * scale, err_msg=what)


def copy_state(ours, theirs):
    state = {k: wherry.from_numpy(v.numpy().copy()) for k, v in theirs.state_dict().items()}
    assert list(ours.state_dict()) == list(state)
    ours.load_state_dict(state)


def _run(T, function, arguments, scope, static):
    args, kwargs = eval(f"args({arguments})", scope)

    def step():
        outputs = tensors_in(function(*args, **kwargs))
        weighted = [(y * scope["c"](*y.shape, 1)[..., 0]).sum() for y in outputs if y.requires_grad]
        if weighted:
            sum(weighted).backward()
        return outputs

    results = dict(enumerate(wherry.to_static(step)() if static else step()))
    results |= {f"gradient {i}": leaf.grad for i, leaf in enumerate(scope["leaves"])}
    if isinstance(function, T.nn.Module):
        results |= {f"gradient of {name}": p.grad for name, p in function.named_parameters()}
        results |= dict(function.named_buffers())
    return results


def compare(callee, arguments, *, static=False, dtype=np.float32, tolerance=1e-5):
    """Compares results, gradients and buffers of a function or a module. Returns both results."""
    scopes = names(wherry, dtype), names(torch, dtype)
    torch.manual_seed(0)
    ours, theirs = (eval(callee, scope) for scope in scopes)
    if isinstance(theirs, torch.nn.Module):
        if dtype is np.float64:
            ours, theirs = ours.double(), theirs.double()
        with torch.no_grad():
            for tensor in theirs.state_dict().values():
                if tensor.is_floating_point() and tensor.ndim == 1:
                    tensor.add_(torch.rand_like(tensor) / 2)
        copy_state(ours, theirs)
    found = _run(wherry, ours, arguments, scopes[0], static)
    expected = _run(torch, theirs, arguments, scopes[1], False)
    assert found.keys() == expected.keys()
    for name in expected:
        assert_same(found[name], expected[name], tolerance, str(name))
    return found.get(0), expected.get(0)
