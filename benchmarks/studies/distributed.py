"""Measures data-parallel training of the gpt2 workload on this host, and prints Markdown.

    distributed.py minimum   each rank's least budget, on 1 rank and on N; it only plans
    distributed.py speed     tokens a second on 1 rank and on N, of one thread each, beside
                             PyTorch's DistributedDataParallel on Gloo; and the bytes sent a step,
                             with the scaling that they suggest

--batch is the global batch. The other options, such as --layers, are those of measure.py.
"""

import argparse
import json
import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

from harness import workloads

MIB = 2**20
HOSTS = (2, 4, 8, 16, 32, 64)
GIGABITS = (1, 10, 100)


def one_rank(options, size):
    """What each launched process runs."""
    from harness import measure
    from models import reference
    from models.reference import F, T
    from wherry import _launch

    rank, ranks = _launch.rank(), _launch.size()
    ours = T.__name__ == "wherry"
    if not ours:
        store = f"file://{options.folder}/store"
        T.distributed.init_process_group("gloo", store, rank=rank, world_size=ranks)
    elif ranks > 1:
        T.distributed.init_process_group()
    T.set_num_threads(1)

    model = reference.initialize(measure.make_model(size))
    optimizer = T.optim.AdamW(model.parameters(), lr=workloads.ADAMW_LR, fused=True)
    if not ours:
        model = T.nn.parallel.DistributedDataParallel(model)
    elif ranks > 1:
        optimizer = T.distributed.ShardedOptimizer(optimizer)
    step = measure.plain_step(lambda x, y: F.cross_entropy(model(x), y), optimizer)
    inputs, targets = workloads.make_batch(size)
    own = inputs[rank::ranks], targets.reshape(inputs.shape)[rank::ranks].reshape(-1)
    batch = [T.from_numpy(array.copy()) for array in own]
    if options.check == "minimum":
        try:
            T.to_static(step, memory=MIB).plan(*batch)
        except T.BudgetError as error:
            return {"minimum_mib": error.minimum_bytes / MIB}
    run = T.to_static(step) if ours else step
    result = workloads.time_steps(lambda: run(*batch).item(), size.steps or workloads.STEPS["gpt2"])
    sent = T.distributed.bytes_sent() if ours and ranks > 1 else 0
    return result | {"tokens_s": inputs.size / result["step_s"], "sent": sent / result["steps"]}


def launch(options, framework, ranks):
    """Each rank's result."""
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, __file__, *sys.argv[1:], "--folder", folder]
        subprocess.run(
            [*shlex.split(options.launcher), "-n", str(ranks), *command],
            env={**os.environ, "FRAMEWORK": framework, "GLOO_SOCKET_IFNAME": "lo"},
            stdout=sys.stderr,
            check=True,
        )
        return [json.loads(path.read_text()) for path in Path(folder).glob("*.json")]


def report_minimum(options):
    one, many = (
        max(result["minimum_mib"] for result in launch(options, "wherry", ranks))
        for ranks in (1, options.ranks)
    )
    print("| ranks | least budget of each |\n| --- | --- |")
    print(f"| 1 | {one:,.0f} MiB |\n| {options.ranks} | {many:,.0f} MiB, {one - many:,.0f} less |")


def rate_of(ranks):
    return min(rank["tokens_s"] for rank in ranks)


def report_speed(options):
    runs = [("wherry", 1), ("wherry", options.ranks), ("torch", options.ranks)]
    rounds = [[launch(options, *run) for run in runs] for _ in range(options.rounds)]
    samples = [sorted(launches, key=rate_of) for launches in zip(*rounds)]
    results = [launches[len(launches) // 2] for launches in samples]
    print("| framework | ranks | tokens a second | spread | ratio | peak of a rank | last loss |")
    print("| --- " * 7 + "|")
    for (framework, count), launches, ranks in zip(runs, samples, results):
        cells = [
            f"{rate_of(ranks):,.0f}",
            f"{rate_of(launches[0]):,.0f} to {rate_of(launches[-1]):,.0f}",
            f"{rate_of(ranks) / rate_of(results[0]):.2f}",
            f"{max(rank['peak_mib'] for rank in ranks):,} MiB",
            f"{sum(rank['losses'][-1] for rank in ranks) / count:.4f}",
        ]
        print(f"| {framework} | {count} | {' | '.join(cells)} |")
    sent = max(rank["sent"] for rank in results[1])
    print(f"\nEach of {options.ranks} ranks sends {sent / MIB:,.1f} MiB a step.\n")
    report_estimate(sent * options.ranks / (options.ranks - 1), results[0][0]["step_s"])


def report_estimate(limit_bytes, step_seconds):
    """Each of n ranks sends (n - 1) / n of `limit_bytes`."""
    print(
        f"An estimate of the speed-up, if each host computes for {step_seconds:.3g} s a step, "
        "sends at the link's full rate, and overlaps nothing:\n"
    )
    print("| hosts | " + " | ".join(f"{rate} Gbit/s" for rate in GIGABITS) + " |")
    print("| --- " * (1 + len(GIGABITS)) + "|")
    for hosts in HOSTS:
        bits = 8 * limit_bytes * (hosts - 1) / hosts
        gains = [hosts * step_seconds / (step_seconds + bits / (rate * 1e9)) for rate in GIGABITS]
        print(f"| {hosts} | " + " | ".join(f"{gain:.1f}x" for gain in gains) + " |")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("check", choices=["minimum", "speed"])
    parser.add_argument("--ranks", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3, help="the median of so many counts")
    parser.add_argument("--launcher", default="mpirun", help="with any options that it needs")
    parser.add_argument("--folder", help=argparse.SUPPRESS)
    options, rest = parser.parse_known_args()
    size = workloads.make_parser(__doc__, ["static"]).parse_args(["gpt2", "static", *rest])
    if options.ranks < 2 or (size.batch or workloads.BATCH["gpt2"]) % options.ranks:
        parser.error("--ranks must be at least 2, and divide the batch")
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    if options.folder:
        Path(options.folder, f"{os.getpid()}.json").write_text(json.dumps(one_rank(options, size)))
    elif options.check == "minimum":
        report_minimum(options)
    else:
        report_speed(options)


if __name__ == "__main__":
    main()
