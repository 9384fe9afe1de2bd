"""A module of its own, since scripts import it by its path. Nothing reads these switches."""

from contextlib import nullcontext

from wherry.backends.absent import is_available as is_available

allow_tf32 = benchmark = deterministic = enabled = False


def flags(*args: object, **kwargs: object) -> nullcontext[None]:
    return nullcontext()


def version() -> None:
    return None
