"""What mpirun or srun says about this process. It imports only the standard library."""

from __future__ import annotations

import contextlib
import os
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

_OPEN_MPI = ("libmpi.so.40",)
_MPICH = ("libmpi.so.12", "libmpich.so.12")
_OPEN_MPI_LAUNCHERS = ("mpirun", "mpiexec", "orte", "prte")
_BINDING_OPTIONS = {"bind-to", "map-by", "rankfile", "rf", "cpu-set", "cpu-list", "cpus-per-proc"}
_BINDING_SETTINGS = (
    "binding_policy",
    "mapping_policy",
    "rankfile",
    "rank_file",
    "cpu_set",
    "cpu_list",
)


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


def _open_mpi_launcher() -> tuple[int, list[str]] | None:
    """The process and command line of the launcher, which may have started a wrapper script."""
    process = os.getppid()
    with contextlib.suppress(OSError):
        while process > 0:
            words = os.fsdecode(Path(f"/proc/{process}/cmdline").read_bytes()).split("\0")
            if os.path.basename(words[0]).startswith(_OPEN_MPI_LAUNCHERS):
                return process, words
            process = int(Path(f"/proc/{process}/stat").read_bytes().rpartition(b")")[2].split()[1])
    return None


def undo_default_binding() -> None:
    """Open MPI binds a rank to one core or socket unasked, which would leave the others idle."""
    bound = "OMPI_MCA_orte_bound_at_launch" in os.environ or "PRTE_LAUNCHED" in os.environ
    if not bound or (launcher := _open_mpi_launcher()) is None:
        return
    # Open MPI 4 passes its options on in the environment. 5 keeps them to its command line.
    process, words = launcher
    options = [word.partition("=")[0].lstrip("-") for word in words if word.startswith("-")]
    settings = [name for name in os.environ if name.startswith(("OMPI_MCA_", "PRTE_MCA_"))]
    named = any(name.endswith(_BINDING_SETTINGS) for name in (*settings, *words))
    if not named and _BINDING_OPTIONS.isdisjoint(options):
        os.sched_setaffinity(0, os.sched_getaffinity(process))
