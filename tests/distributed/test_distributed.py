import os
import sys

import pytest
from launching import finish, program, start, succeed


@pytest.mark.parametrize(("mpi", "ranks"), [("openmpi", 3), ("mpich", 2)])
def test_collectives_match_numpy(mpi, ranks):
    assert succeed(*program(ranks, "collectives.py"), mpi=mpi).count("ok") == ranks


def test_replicas_and_shards_train_as_one_process_does(disk_path):
    assert succeed(*program(3, "training.py", disk_path)).count("ok") == 3


@pytest.mark.parametrize(
    ("how", "cause"),
    [
        ("raises", "only on rank 1"),
        ("exits", "rank 1 has ended"),
        pytest.param("late", "rank 1 did not take part within 1 s", marks=pytest.mark.slow),
        ("freezes", "rank 1 has been silent"),
    ],
)
def test_a_failing_rank_ends_the_job_and_is_named(how, cause):
    job = start(*program(2, "failure.py", how), mpi="mpich", env={"WHERRY_SILENCE_SECONDS": "2"})
    done = finish(job, seconds=30)
    assert done.returncode != 0
    assert cause in done.stderr


def test_without_mpi_the_error_says_what_to_install(run_python, tmp_path):
    code = """
        from wherry import distributed as dist

        assert not dist.is_available()
        for call in (dist.init_process_group, dist.get_rank):
            try:
                call()
            except (RuntimeError, ValueError) as error:
                print(error)
    """
    output = run_python(code, env={"WHERRY_MPI_LIBRARY": str(tmp_path / "libmpi.so")})
    assert "apt install openmpi-bin" in output
    assert "call init_process_group() first" in output


@pytest.mark.parametrize("mpi", ["openmpi", "openmpi5"])
@pytest.mark.parametrize("asked", [(), ("--bind-to", "core")])
def test_only_a_binding_that_was_asked_for_stays(mpi, asked):
    if len(os.sched_getaffinity(0)) < 2:
        pytest.skip("needs two cores")
    code = "import os; from wherry import _launch as l; l.undo_default_binding(); "
    code += "print(len(os.sched_getaffinity(0)))"
    wrapped = ["sh", "-c", '"$0" -c "$1"; true', sys.executable, code]
    cpus = int(succeed(*asked, "-n", 1, *wrapped, mpi=mpi))
    assert (cpus == len(os.sched_getaffinity(0))) != bool(asked)
