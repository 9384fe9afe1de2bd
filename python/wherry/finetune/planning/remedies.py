"""Changes of options that make a job smaller or faster."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from wherry.finetune.options import MOST_PARTS, Options

_RANK = 16


@dataclass(frozen=True)
class Remedy:
    flags: str
    #: What it does, or costs.
    effect: str
    changes: dict[str, Any]

    def __str__(self) -> str:
        return f"{self.flags}, {self.effect}"


LORA = Remedy(f"--lora {_RANK}", "to train adapters only", {"lora": _RANK})


def for_memory(job: Options, quantized: bool, divisible: bool) -> Iterator[Remedy]:
    """`quantized` is of the model as it comes, and `divisible` says if a batch may be in parts."""
    if job.lora is None:
        yield LORA
    if job.lora is None and job.optimizer == "adamw":
        effect = "for a quarter of the optimizer state"
        yield Remedy("--optimizer adamw8bit", effect, {"optimizer": "adamw8bit"})
    if not quantized and job.quantize is None and job.save_dtype == "auto":
        flags = f"{LORA.flags} --quantize q4_0" if job.lora is None else "--quantize q4_0"
        changes = {"lora": job.lora or _RANK, "quantize": "q4_0"}
        yield Remedy(flags, "to hold the frozen weights in four bits", changes)
    parts = job.batch * job.accumulate
    if job.batch > 1 and divisible and parts <= MOST_PARTS:
        changes = {"batch": 1, "accumulate": parts}
        yield Remedy(f"--batch 1 --accumulate {parts}", "to compute one example at a time", changes)
    elif job.batch > 1:
        half = job.batch // 2
        yield Remedy(f"--batch {half}", "for half the examples in a step", {"batch": half})
    if job.offload is None:
        effect = "to keep weights and optimizer state on disk"
        # Nothing is written there: a plan only needs a folder that is not in memory.
        yield Remedy("--offload DIR", effect, {"offload": "."})


def for_time(job: Options, divisible: bool) -> Iterator[Remedy]:
    """Those that leave less work in a step."""
    if job.lora is None:
        yield LORA
    if job.accumulate > 1 and divisible:
        whole = job.batch * job.accumulate
        changes = {"batch": whole, "accumulate": 1}
        yield Remedy(f"--batch {whole} --accumulate 1", "to compute a step at once", changes)
