"""Starts programs on several local ranks."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

LAUNCHERS = {"openmpi": "mpirun.openmpi", "openmpi5": "prterun", "mpich": "mpirun.mpich"}
PROGRAMS = Path(__file__).parent / "programs"
WHERRY = [sys.executable, "-m", "wherry"]
ENVIRONMENT = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "PRTE_ALLOW_RUN_AS_ROOT": "1",
    "PRTE_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    # Local ranks need no network, and probing for one takes a second.
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,vader",
    "UCX_TLS": "self,sm",
}


def start(*words, mpi="openmpi", env=None, within=()):
    launcher = shutil.which(LAUNCHERS[mpi])
    if launcher is None:
        pytest.skip(f"needs {LAUNCHERS[mpi]}")
    return subprocess.Popen(
        [*within, launcher, *map(str, words)],
        env={**os.environ, **ENVIRONMENT, **(env or {})},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def finish(job, seconds=120):
    try:
        out, err = job.communicate(timeout=seconds)
    except subprocess.TimeoutExpired:
        job.terminate()
        pytest.fail(f"the ranks did not end in {seconds} s:\n{job.communicate()}")
    return subprocess.CompletedProcess(job.args, job.returncode, out, err)


def succeed(*words, **options):
    done = finish(start(*words, **options))
    assert done.returncode == 0, f"{done.stdout}\n{done.stderr}"
    return done.stdout


def program(ranks, name, *arguments):
    return ["-n", ranks, sys.executable, PROGRAMS / name, *arguments]


def json_lines(text):
    return [json.loads(line) for line in text.splitlines()]
