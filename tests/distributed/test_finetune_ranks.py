import json
import os
import random
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from launching import WHERRY, finish, json_lines, start, succeed

slow = pytest.mark.slow


def write_chats(path, seed):
    lengths = random.Random(seed)
    rows = ({"prompt": f"{n}?", "completion": "ab" * lengths.randint(1, 9)} for n in range(20))
    path.write_text("\n".join(map(json.dumps, rows)))
    return path


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write_chats(tmp_path_factory.mktemp("data") / "chats.jsonl", seed=0)


def command(data, out, *extra):
    # Neither the examples nor the batch divide evenly, and six steps pass the end of an epoch.
    options = "--model tiny --batch 5 --length 64 --steps 6 --lr 0.003 --dropout 0 --json"
    return [*WHERRY, "finetune", *options.split(), "--data", data, "--out", out, *extra]


def alone(*words):
    done = subprocess.run(list(map(str, words)), capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout


def figures(output):
    *steps, result = json_lines(output)
    losses = [step["loss"] for step in steps]
    return pytest.approx([result["eval_loss_before"], *losses, result["eval_loss_after"]], abs=1e-4)


@pytest.fixture(scope="module")
def expected(data, tmp_path_factory):
    return figures(alone(*command(data, tmp_path_factory.mktemp("alone")))).expected


def test_three_ranks_give_the_losses_of_one_and_trace_their_collectives(data, expected, tmp_path):
    words = command(data, tmp_path / "out", "--profile", tmp_path / "trace.json")
    assert figures(succeed("-n", 3, *words)) == expected
    assert (tmp_path / "out" / "model.safetensors").exists()
    trace = json.loads((tmp_path / "trace.rank2.json").read_text())
    assert trace["distributedInfo"]["rank"] == 2
    assert {"start_sum", "gather_shards"} <= {event.get("name") for event in trace["traceEvents"]}


def rank_processes(job):
    """The ranks that this launcher started."""
    children = Path(f"/proc/{job.pid}/task").glob("*/children")
    return sorted(int(pid) for path in children for pid in path.read_text().split())


@pytest.mark.parametrize("resumed_ranks", [1, pytest.param(3, marks=slow)])
def test_a_killed_rank_ends_the_job_and_other_ranks_resume_it(data, tmp_path, resumed_ranks):
    steady = ("--steps", 2000, "--warmup", 2000, "--lr", 0.1, "--save-every", 2)
    job = start("-n", 2, *command(data, tmp_path, *steady))
    seen = [json.loads(job.stdout.readline()) for _ in range(3)]
    os.kill(rank_processes(job)[1], signal.SIGKILL)
    done = finish(job, seconds=30)
    assert done.returncode != 0
    assert "rank 1" in done.stdout + done.stderr and "signal 9" in done.stdout + done.stderr

    saved = json.loads((tmp_path / "checkpoint" / "checkpoint.json").read_text())
    step = dict(saved["extra"]["dict"])["step"]
    assert step >= seen[1]["step"]
    further = (*steady, "--steps", step + 2)
    resumed = succeed("-n", resumed_ranks, *command(data, tmp_path, *further, "--resume"))
    straight = alone(*command(data, tmp_path / "straight", *further))
    assert figures(resumed).expected[1:] == pytest.approx(figures(straight).expected[-3:], abs=1e-4)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ("data", "the ranks differ in the data"),
        pytest.param("memory", "needs at least", marks=slow),
        pytest.param("missing", "other.jsonl", marks=slow),
    ],
)
def test_one_ranks_trouble_is_named(data, tmp_path, change, cause):
    other = tmp_path / "other.jsonl"
    if change != "missing":
        write_chats(other, seed=int(change == "data"))
    second = command(other, tmp_path / "out", *(("--memory", "8MiB") if change == "memory" else ()))
    done = finish(start("-n", 1, *command(data, tmp_path / "out"), ":", "-n", 1, *second), 30)
    assert done.returncode != 0
    assert done.stderr.count(cause) == 1
    assert "rank 1" in done.stderr


@slow
@pytest.mark.parametrize(
    "options",
    [("--lora", 4), ("--accumulate", 2, "--clip", 0), ("--optimizer", "adamw8bit", "--lr", 1e-4)],
    ids=lambda options: options[0],
)
def test_options_give_the_losses_of_one_rank(data, tmp_path, options):
    one = alone(*command(data, tmp_path / "one", *options))
    two = succeed("-n", 2, *command(data, tmp_path / "two", *options), mpi="mpich")
    assert figures(two) == figures(one).expected


@pytest.fixture
def two_hosts():
    """Two network namespaces that are joined to each other, and to nothing else."""
    names = [f"wherry-test-{os.getpid()}-{side}" for side in "ab"]
    if not shutil.which("ip") or subprocess.run(["ip", "netns", "add", names[0]]).returncode:
        pytest.skip("needs the right to make network namespaces")
    lines = [
        f"netns add {names[1]}",
        f"link add wire netns {names[0]} type veth peer name wire netns {names[1]}",
    ]
    for number, name in enumerate(names, 1):
        lines += [f"-n {name} address add 10.77.0.{number}/24 dev wire"]
        lines += [f"-n {name} link set {device} up" for device in ("lo", "wire")]
    try:
        for line in lines:
            subprocess.run(["ip", *line.split()], check=True)
        yield names
    finally:
        for name in names:
            subprocess.run(["ip", "netns", "delete", name], check=False)


@slow
def test_two_hosts_over_tcp_give_the_same_losses(data, expected, tmp_path, two_hosts):
    # It stands in for ssh, and gives the second namespace a host name of its own.
    agent = tmp_path / "agent"
    enter = f"ip netns exec {two_hosts[1]} unshare --uts"
    agent.write_text(f'#!/bin/sh\nshift\nexec {enter} sh -c "hostname b; $*"\n')
    agent.chmod(0o755)
    hosts = ["--host", "10.77.0.1,10.77.0.2", "--mca", "plm_rsh_agent", agent]
    words = [*hosts, "--mca", "btl", "self,tcp", "-n", 2, *command(data, tmp_path / "out")]
    done = finish(start(*words, within=["ip", "netns", "exec", two_hosts[0]]))
    assert "ranks     2, 1 of them on this host" in done.stderr
    assert figures(done.stdout) == expected
