"""What makes two runs the same run, so that `--resume` can say what differs."""

from __future__ import annotations

import hashlib
import json
from datetime import date
from typing import Any

from wherry.checkpoint import CheckpointError
from wherry.finetune.data import Dataset
from wherry.finetune.options import Options
from wherry.finetune.planning.recipe import Schedule
from wherry.models import LanguageModel
from wherry.models.loading import source_of, stored_names

Identity = dict[str, Any]
"""Plain JSON, as checkpoints keep it."""


def identify(
    job: Options,
    model: LanguageModel,
    dataset: Dataset,
    length: int,
    schedule: Schedule,
    today: date,
) -> Identity:
    """Contents count and paths do not, so a run can move to another machine."""
    source, lora = source_of(model), model.lora
    with source.open() as weights:
        digest = weights.digest(*stored_names(model).values())
    if model.inherited is not None:
        with model.inherited.file.open("rb") as file:
            digest += hashlib.file_digest(file, "sha256").hexdigest()
    identity = {
        "model": {
            "name": str(job.model),
            "config": model.config.identity(),
            "weights": digest,
        },
        "rows": lora.rows if lora else (),
        "today": today.isoformat(),
        "data": {"tokens": dataset.tokens, "fingerprint": dataset.fingerprint},
        # The place in the data and the checkpoint's tensors depend on these.
        "fixed": {
            "--task": job.task,
            "--quantize": job.quantize,
            "--length": length,
            "--batch x --accumulate": job.batch * job.accumulate,
            "--seed": job.seed,
            "--optimizer": job.optimizer,
            "--lora": job.lora,
            "--lora-alpha": lora.alpha if lora else None,
            "--lora-targets": " ".join(lora.targets) if lora else None,
        },
        "free": {
            "--steps": schedule.steps,
            "--lr": schedule.lr,
            "--warmup": schedule.warmup,
            "--clip": job.clip,
            "--weight-decay": job.weight_decay,
            "--dropout": job.dropout,
            "--precision": job.precision,
            "--beta": job.beta,
            "--time": job.seconds,
            "--keep": job.keep,
        },
    }
    stored: Identity = json.loads(json.dumps(identity))
    return stored


def facts(identity: Identity) -> dict[str, Any]:
    """The identity as a flat list, for ranks to compare."""
    data, model = identity["data"], identity["model"]
    return {
        **identity["fixed"],
        "the model's configuration": model["config"],
        "the model's weights": f"digest {model['weights'][:12]}",
        "the data": f"{data['tokens']:,} tokens, fingerprint {data['fingerprint'][:12]}",
        **identity["free"],
    }


def _changes(then: dict[str, Any], now: dict[str, Any]) -> list[str]:
    def show(value: object) -> str:
        return "not set" if value is None else str(value)

    return [
        f"{key} was {show(then[key])}, and is now {show(now[key])}"
        for key in now
        if key in then and then[key] != now[key]
    ]


def compare(then: Identity, now: Identity, where: object) -> list[str]:
    """Raises if `now` cannot go on from `then`. Returns the changes that a run can take."""
    problems = []
    old, new = then["model"], now["model"]
    settings = _changes(old["config"], new["config"])
    if settings or old["weights"] != new["weights"]:
        detail = "; ".join(settings[:3]) or "it has other weights"
        problems.append(f"the model was {old['name']}, and is now {new['name']} ({detail})")
    old, new = then["data"], now["data"]
    if old["fingerprint"] != new["fingerprint"]:
        problems.append(
            f"the data differs, or its tokenizer, --length or held-out part: "
            f"{old['tokens']:,} tokens then, {new['tokens']:,} now"
        )
    # The first release had no such options.
    problems += _changes({"--task": "sft", "--quantize": None} | then["fixed"], now["fixed"])
    if problems:
        raise CheckpointError(
            f"cannot resume the run in {where}:\n  " + "\n  ".join(problems) + "\n"
            "Give the options of that run, or another --out."
        )
    return _changes(then["free"], now["free"])
