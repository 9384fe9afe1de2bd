"""Full disks, closed pipes, threads and forks."""

import resource
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support.processes import under_way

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


@pytest.mark.parametrize("closed", [["stdout"], ["stdout", "stderr"]], ids="+".join)
def test_a_closed_pipe_keeps_the_run(text, tmp_path, closed):
    job = ("--model", "tiny", "--data", text, "--length", 32, "--steps", 100_000, "--out", tmp_path)
    with under_way(*job) as child:
        for name in closed:
            getattr(child, name).close()
        if "stderr" in closed:
            child.send_signal(signal.SIGINT)
        assert child.wait(60) in (128 + signal.SIGINT, 128 + signal.SIGPIPE)
        assert "stderr" in closed or "--resume to go on" in child.stderr.read()
    assert checkpoint.peek(tmp_path / "checkpoint")["step"] >= 1


def test_a_hangup_is_ignored_under_nohup(train):
    previous = signal.signal(signal.SIGHUP, signal.SIG_IGN)
    try:
        assert len(train(after_step=lambda _: signal.raise_signal(signal.SIGHUP)).steps) == 6
    finally:
        signal.signal(signal.SIGHUP, previous)


def test_a_final_save_that_fails_keeps_the_run(train, tmp_path):
    obstacle = tmp_path / "b/model.safetensors"
    with pytest.raises(OSError, match="after step 6, and saved a checkpoint.*--resume"):
        train("b", lambda _: (obstacle / "taken").mkdir(parents=True, exist_ok=True))
    shutil.rmtree(obstacle)
    assert train("b", resume=True).steps == []
    assert obstacle.read_bytes() == Path(train("a").result.out, obstacle.name).read_bytes()


def test_the_model_goes_elsewhere_if_out_takes_nothing(train, tmp_path, monkeypatch):
    def block(_):
        (tmp_path / "out/model.safetensors/taken").mkdir(parents=True)
        (tmp_path / "out/checkpoint").touch()

    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    with pytest.raises(OSError, match="The trained model was written to .*wherry-model-"):
        train(steps=1, after_step=block)
    assert len(list(tmp_path.glob("wherry-model-*/model.safetensors"))) == 1


def test_a_trace_that_cannot_be_written_does_not_stop_the_run(train, tmp_path):
    trace = tmp_path / "trace.json"
    run = train(profile=trace, after_step=lambda _: trace.mkdir(exist_ok=True))
    assert len(run.steps) == 6
    assert "the trace was not written" in run.notes[0]
