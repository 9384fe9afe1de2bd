"""A job under mpirun or srun. Rank 0 prints, and is the only one to touch `--out`."""

from __future__ import annotations

import socket
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

from wherry import _C, _launch, distributed
from wherry.distributed.process_group import gather_values, member
from wherry.finetune.events import Interrupted, Listener
from wherry.finetune.job import Job
from wherry.finetune.output import Output, claimed
from wherry.finetune.peers import Peers
from wherry.finetune.space import Need
from wherry.finetune.trainer import Trainer
from wherry.models import LanguageModel
from wherry.tokenizer import Tokenizer

# Most errors strike every rank. Rank 0 has this long to report one before the others do.
HEAD_START_SECONDS = 2.0


class _Silent(Listener):
    def note(self, text: str) -> None:
        pass


class _Unpublished(Output):
    def publish(self, model: LanguageModel, tokenizer: Tokenizer) -> None:
        pass


def _facts(identity: dict[str, Any]) -> dict[str, Any]:
    data, model = identity["data"], identity["model"]
    return {
        **identity["fixed"],
        "the model's configuration": model["config"],
        "the model's weights": f"digest {model['weights'][:12]}",
        "the data": f"{data['tokens']:,} tokens, fingerprint {data['fingerprint'][:12]}",
        **identity["free"],
    }


class Ranks(Peers):
    def __init__(self, job: Job) -> None:
        self._job = job
        self._leads = distributed.get_rank() == 0

    @contextmanager
    def claim(self, folder: Path) -> Iterator[Output]:
        if self._leads:
            with claimed(folder) as output:
                self.share(output.finished)
                yield output
            return
        finished = self.share(None)
        with tempfile.TemporaryDirectory(prefix="wherry-rank-") as private:
            output = _Unpublished(Path(private))
            if finished is not None:
                output.finish(finished)
            yield output

    def share(self, value: Any) -> Any:
        return gather_values(value)[0]

    def own_needs(self, needs: list[Need]) -> list[Need]:
        return [need for need in needs if self._leads or need.folder != Path(self._job.out)]

    def require_same(self, identity: dict[str, Any]) -> None:
        timing = {"--save-every": self._job.save_every, "--eval-every": self._job.eval_every}
        everyone = gather_values([socket.gethostname(), _facts(identity) | timing])
        for rank, (host, facts) in enumerate(everyone):
            for what, value in everyone[0][1].items():
                if facts[what] != value:
                    raise ValueError(
                        f"the ranks differ in {what}: rank 0 has {value}, and rank {rank} on "
                        f"{host} has {facts[what]}. Every host needs a copy of the same model and "
                        "data, and every rank the same options."
                    )

    def part_streams(self, seed: int) -> None:
        offset = _C.default_generator.offset
        _C.default_generator.manual_seed(seed + distributed.get_rank()).offset = offset

    def stop_signal(self, signal: int | None) -> int | None:
        return next(filter(None, gather_values(signal)), None)

    def save(self, folder: Path, trainer: Trainer, extra: dict[str, Any]) -> None:
        optimizer = cast("distributed.ShardedOptimizer", trainer.optimizer)
        distributed.checkpoint.save(folder, trainer.model, optimizer, extra=extra, frozen=False)

    def load(self, folder: Path, trainer: Trainer) -> None:
        optimizer = cast("distributed.ShardedOptimizer", trainer.optimizer)
        distributed.checkpoint.load(folder, trainer.model, optimizer)


def _followers_job(job: Job, rank: int) -> Job:
    trace = None if job.profile is None else Path(job.profile)
    if trace is not None:
        stem, dot, suffixes = trace.name.partition(".")
        trace = trace.with_name(f"{stem}.rank{rank}{dot}{suffixes}")
    return replace(job, profile=trace, tensorboard=False, sample=False)


@contextmanager
def joined(job: Job, listener: Listener) -> Iterator[tuple[Job, Listener, Peers]]:
    """Gives this process's part in the job. After an error, exiting ends the other ranks too."""
    if not distributed.is_initialized():
        if _launch.size() == 1:
            yield job, listener, Peers()
            return
        distributed.init_process_group()
    own = member()
    try:
        if own.rank == 0:
            listener.status(f"ranks     {own.size}, {own.local_size} of them on this host")
            yield job, listener, Ranks(job)
        else:
            yield _followers_job(job, own.rank), _Silent(), Ranks(job)
    except Interrupted as stop:
        if own.rank == 0:
            raise
        raise SystemExit(128 + stop.signal) from None
    except BaseException as error:
        own.failure = 1
        error.add_note(f"  (on rank {own.rank} of {own.size}, on {socket.gethostname()})")
        if own.rank != 0:
            time.sleep(HEAD_START_SECONDS)
        raise
