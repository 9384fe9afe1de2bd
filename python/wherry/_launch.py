"""What mpirun or srun says about this process. It imports only the standard library."""

from __future__ import annotations

import os
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

_OPEN_MPI = ("libmpi.so.40",)
_MPICH = ("libmpi.so.12", "libmpich.so.12")


def _first_number(*names: str) -> int | None:
    values = (os.environ.get(name, "") for name in names)
    return next((int(value) for value in values if value.isdecimal() and len(value) < 10), None)


def size() -> int:
    """How many processes were launched together with this one, itself included."""
    return _first_number("OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS") or 1


def rank() -> int:
    names = ("OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK", "SLURM_PROCID", "RANK")
    return _first_number(*names) or 0


def leads() -> bool:
    """Whether this process is the one that prints."""
    return size() == 1 or rank() == 0


def libraries() -> list[str]:
    """The MPI libraries to try. One works only under a launcher of its own kind."""
    if named := os.environ.get("WHERRY_MPI_LIBRARY"):
        return [named]
    names: Sequence[str] = _OPEN_MPI + _MPICH
    if "OMPI_COMM_WORLD_SIZE" in os.environ:
        names = _OPEN_MPI
    elif "PMI_SIZE" in os.environ:
        names = _MPICH if "SLURM_STEP_NUM_TASKS" not in os.environ else _MPICH + _OPEN_MPI
    # A conda environment keeps its library beside its launcher, where the loader does not look.
    launchers = filter(None, [f"/proc/{os.getppid()}/exe", shutil.which("mpirun")])
    prefixes = [
        *(Path(os.path.realpath(path)).parent.parent for path in launchers),
        Path(sys.prefix),
    ]
    beside = [prefix / "lib" / name for prefix in prefixes for name in names]
    return [*(str(path) for path in beside if path.exists()), *names]


def undo_default_binding() -> None:
    """Open MPI binds a rank to one core or socket unasked, which would leave the others idle."""
    bound = ("OMPI_MCA_orte_bound_at_launch", "PRTE_MCA_prte_bound_at_launch")
    asked = ("binding_policy", "mapping_policy", "rankfile", "rank_file", "cpu_set", "cpu_list")
    settings = [name for name in os.environ if name.startswith(("OMPI_MCA_", "PRTE_MCA_"))]
    if any(name in settings for name in bound) and not any(n.endswith(asked) for n in settings):
        os.sched_setaffinity(0, os.sched_getaffinity(os.getppid()))
