"""Parameters that live on disk."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from wherry import _C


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
