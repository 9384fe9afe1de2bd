"""Parameters that live on disk."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from wherry import _C
from wherry._tensor import Tensor


@contextmanager
def disk(folder: str | os.PathLike[str]) -> Iterator[None]:
    """Parameters made in this block live in `folder`, and so will their optimizer state.

    The files are scratch: they have no names, and go when the tensors or the process do.
    """
    _C.push_disk(os.fsencode(folder))
    try:
        yield
    finally:
        _C.pop_disk()


def from_file(
    path: str | os.PathLike[str], offset: int, shape: Sequence[int], dtype: _C.dtype
) -> Tensor:
    """A read-only tensor whose bytes stay in the file, contiguous from byte `offset` on.

    Ops and plans read what they need, when they need it, and raise OSError if the file has been
    written since. It may be renamed, replaced or deleted.
    """
    return _C.in_file(os.fsencode(path), offset, shape, dtype)
