"""The older names of mixed precision on a GPU. Without one, both do nothing."""

import functools

from wherry import _C, amp

GradScaler = functools.partial(amp.GradScaler, "cuda")


def autocast(
    enabled: bool = True, dtype: _C.dtype | None = None, cache_enabled: bool = True
) -> amp.autocast:
    return amp.autocast("cuda", dtype, enabled, cache_enabled)
