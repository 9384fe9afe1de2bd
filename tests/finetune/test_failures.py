"""Full disks, threads and forks."""

import resource
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from wherry import checkpoint


@pytest.fixture
def limit_files():
    """Makes writes past a size fail, as they do on a full disk."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    yield lambda size: resource.setrlimit(resource.RLIMIT_FSIZE, (size or before[0], before[1]))
    resource.setrlimit(resource.RLIMIT_FSIZE, before)


def test_disk_that_fills_leaves_the_last_checkpoint(train, tmp_path, limit_files):
    unbroken = train("a")
    with pytest.raises(OSError, match="cannot write .*tensors-3.safetensors"):
        train("b", lambda step: step == 2 and limit_files(1 << 18), save_every=1)
    limit_files(None)
    assert checkpoint.peek(tmp_path / "b/checkpoint")["step"] == 2
    assert train("b", resume=True).losses == unbroken.losses[2:]


def test_altered_checkpoint_is_refused_and_kept(train, tmp_path):
    train(steps=2, save_every=2)
    path = tmp_path / "out/checkpoint/tensors-1.safetensors"
    path.write_bytes(damaged := path.read_bytes()[:-4])
    with pytest.raises(checkpoint.CheckpointError, match="tensors-1.safetensors is truncated"):
        train(resume=True)
    assert path.read_bytes() == damaged


def test_offloading_to_memory_is_refused(train, tmp_path):
    if " /dev/shm tmpfs " not in Path("/proc/mounts").read_text():
        pytest.skip("needs a tmpfs")
    with pytest.raises((OSError, ValueError), match="tmpfs"):
        train(offload="/dev/shm")
    assert not (tmp_path / "out").exists()


def test_two_threads_train_at_once(train):
    expected = train("alone", steps=20).losses
    with ThreadPoolExecutor(2) as pool:
        runs = list(pool.map(lambda out: train(out, steps=20), ("a", "b"), timeout=60))
    assert [run.losses for run in runs] == [expected, expected]


def test_forked_child_trains_after_its_parent(run_python, text, tmp_path):
    code = """
    import os, sys
    from wherry.finetune import Job

    def train(name):
        out = os.path.join(sys.argv[2], name)
        job = Job(model="tiny", data=sys.argv[1], out=out, steps=2, length=256, threads=2)
        print(round(job.run().eval_loss_after, 3), flush=True)

    train("parent")
    if (child := os.fork()) == 0:
        train("child")
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0
    train("again")
    """
    losses = run_python(code, text, tmp_path, timeout=60).split()
    assert losses == [losses[0]] * 3
