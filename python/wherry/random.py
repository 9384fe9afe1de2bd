"""The default random stream. A seed gives the same numbers every time, but not PyTorch's."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from wherry import _C
from wherry._tensor import Tensor


def manual_seed(seed: int) -> _C.Generator:
    return _C.default_generator.manual_seed(int(seed))


def seed() -> int:
    """Seeds the stream from the system's entropy, and gives that seed."""
    _C.default_generator.seed()
    return initial_seed()


def initial_seed() -> int:
    return _C.default_generator.initial_seed()


def get_rng_state() -> Tensor:
    return _C.default_generator.get_state()


def set_rng_state(new_state: Tensor) -> None:
    _C.default_generator.set_state(new_state)


@contextmanager
def fork_rng(devices: Sequence[object] | None = None, enabled: bool = True) -> Iterator[None]:
    """Puts the stream back where it was when the block ends."""
    if devices:
        raise RuntimeError("fork_rng: wherry runs on the CPU only")
    state = get_rng_state()
    try:
        yield
    finally:
        if enabled:
            set_rng_state(state)
