"""Joining the ranks of an MPI job, and leaving them."""

from __future__ import annotations

import atexit
import ctypes
import json
import os
import socket
import sys
import time
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import wherry
from wherry import _C, _launch, _ops
from wherry.memory import parse_size


@dataclass
class Membership:
    rank: int
    size: int
    process: int
    #: The ranks on this host, which share its memory.
    local_size: int = 1
    #: If set, exiting ends the other ranks with this status instead of waiting for them.
    failure: int | None = None


_member: Membership | None = None


def member(group: object = None) -> Membership:
    if group is not None:
        raise NotImplementedError("only the group of all ranks is supported: leave out group=")
    if _member is None:
        raise ValueError(
            "Default process group has not been initialized: call init_process_group() first"
        )
    return _member


def is_available() -> bool:
    """Whether an MPI library can be loaded."""
    for library in _launch.libraries():
        try:
            ctypes.CDLL(library, ctypes.RTLD_GLOBAL)
        except OSError:
            continue
        return True
    return False


def is_initialized() -> bool:
    return _member is not None


def get_rank(group: object = None) -> int:
    return member(group).rank


def get_world_size(group: object = None) -> int:
    return member(group).size


def get_backend(group: object = None) -> str:
    member(group)
    return "mpi"


def bytes_sent() -> int:
    """The tensor bytes that this rank has sent to others."""
    return _C.group_bytes_sent()


def gather_values(value: Any) -> list[Any]:
    """Each rank's `value`. They travel as JSON, so nothing that a peer sends is ever run."""
    data = json.dumps(value).encode()
    size = member().size
    longest = max(_ops.all_gather(wherry.tensor(len(data)), size).tolist())
    own = wherry.frombuffer(bytearray(data.ljust(longest)), dtype=wherry.uint8)
    return [json.loads(row._tobytes()) for row in _ops.all_gather(own, size)]


def _silence_seconds() -> float:
    text = os.environ.get("WHERRY_SILENCE_SECONDS", "20")
    try:
        return float(text)
    except ValueError:
        raise ValueError(f"WHERRY_SILENCE_SECONDS must be a number, not {text!r}") from None


def init_process_group(
    backend: str | None = None,
    init_method: str | None = None,
    timeout: timedelta | None = None,
    world_size: int = -1,
    rank: int = -1,
    *,
    buffer: int | str | None = None,
) -> None:
    """Joins the processes that mpirun or srun started, and shares each host's cores among them.

    `buffer` is the memory for gradients in flight: by default WHERRY_MPI_BUFFER, or 16 MiB.
    """
    global _member
    if _member is not None:
        raise ValueError("trying to initialize the default process group twice")
    if backend not in (None, "mpi") or init_method not in (None, "env://"):
        raise ValueError(
            f"backend {backend!r} with init_method {init_method!r} is not supported: "
            "use backend='mpi', and start the ranks with mpirun or srun"
        )
    buffer_bytes = parse_size(buffer or os.environ.get("WHERRY_MPI_BUFFER", "16MiB"))
    seconds = (timedelta(minutes=30) if timeout is None else timeout).total_seconds()
    _launch.undo_default_binding()
    _C.join_group(_launch.libraries(), buffer_bytes, seconds, _silence_seconds())
    _member = own = Membership(_C.group_rank(), _C.group_size(), os.getpid())
    atexit.register(_leave_at_exit)
    if own.size < _launch.size():
        own.failure = 1
        raise RuntimeError(
            f"{_launch.size()} processes were launched, but MPI joined {own.size}. The launcher "
            "does not suit the library: set WHERRY_MPI_LIBRARY, or give srun --mpi=pmix or pmi2."
        )
    if world_size not in (-1, own.size) or rank not in (-1, own.rank):
        raise ValueError(f"MPI made this rank {own.rank} of {own.size}, not {rank} of {world_size}")
    _share_host(own)


def _share_host(own: Membership) -> None:
    host, cpus = socket.gethostname(), os.sched_getaffinity(0)
    local = [set(theirs) for name, theirs in gather_values([host, [*cpus]]) if name == host]
    own.local_size = len(local)
    if "OMP_NUM_THREADS" not in os.environ:
        sharing = sum(1 for theirs in local if theirs & cpus)
        _C.set_num_threads(max(1, _C.allowed_cpus() // sharing))


def destroy_process_group(group: object = None) -> None:
    """Waits for the other ranks, and stops MPI, which cannot be started again."""
    global _member
    member(group)
    _C.leave_group()
    _member = None


def _leave_at_exit() -> None:
    if _member is None or _member.process != os.getpid():
        return
    # Python sets last_value for an exception that nothing caught.
    status = _member.failure or (1 if hasattr(sys, "last_value") else None)
    if status is None:
        destroy_process_group()
        return
    sys.stdout.flush()
    sys.stderr.flush()
    time.sleep(0.2)  # The launcher must pass the message on before the abort stops it.
    _C.abort_group(status)
