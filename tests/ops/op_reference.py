"""Decides whether results agree with PyTorch's."""

import torch
from op_bridge import difference, laid_out_like, memory_of, tolerance_of

HALVES = (torch.bfloat16, torch.float16)


def widened(case):
    floats = {key: t for key, t in case.tensors().items() if t.is_floating_point()}
    return case.replaced({k: laid_out_like(t, memory_of(t).double()) for k, t in floats.items()})


def assert_like_pytorch(case, results, compute, slack=1):
    """compute(case) gives PyTorch's leading results, with None for those to skip.

    PyTorch rounds at more steps than wherry does, so a result also passes if it is close to what
    PyTorch gives in float64.
    """
    try:
        native = compute(case)
    except RuntimeError:
        if case.dtype not in HALVES:
            raise
        native = None
    exact = None
    for i, (name, got) in enumerate(results.items()):
        if native is not None:
            if i >= len(native) or native[i] is None:
                continue
            assert got is not None, f"{case}: {name} is absent"
            # Losses and statistics of 16-bit floats are float32.
            kept_wide = native[i].dtype in HALVES and got.dtype == torch.float32
            dtype_fits = got.dtype == native[i].dtype or (kept_wide and not case.schema.elementwise)
            assert dtype_fits, f"{case}: {name} is {got.dtype}, not {native[i].dtype}"
            if not difference(got, native[i], slack * tolerance_of(case, got.dtype)):
                continue
        exact = exact or compute(widened(case))
        if i < len(exact) and exact[i] is not None:
            wrong = difference(got, exact[i], slack * tolerance_of(case, got.dtype))
            assert not wrong, f"{case}: {name}: {wrong}"
