"""How fast this machine is, measured in a second or two, and from that how long a plan takes."""

from __future__ import annotations

import os
import time
from collections.abc import Callable
from dataclasses import dataclass

import wherry
import wherry.nn.functional as F
from wherry.finetune.budget import Cost
from wherry.finetune.job import PathLike
from wherry.models import ModelConfig

PROBE_SECONDS = 0.3


@dataclass(frozen=True)
class Speed:
    flops: float
    memory_bytes: float
    disk_bytes: float

    def seconds(self, cost: Cost) -> float:
        compute = cost.flops / self.flops + cost.bytes_moved / self.memory_bytes
        # Disk traffic overlaps the arithmetic.
        return max(compute, cost.disk_traffic / self.disk_bytes)


def _seconds(work: Callable[[], object]) -> float:
    """The median time of a call."""
    work()
    times: list[float] = []
    while len(times) < 3 or sum(times) < PROBE_SECONDS:
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return sorted(times)[len(times) // 2]


def _disk_speed(folder: PathLike) -> float:
    block = wherry.ones(2 << 20)
    with wherry.disk(os.fspath(folder)):
        stored = wherry.nn.Parameter(wherry.empty(block.shape), requires_grad=False)
    return 2 * block.nbytes / _seconds(lambda: block.copy_(stored.copy_(block)))


def _product_speed(rows: int, width: int, inner: int) -> float:
    x, weight = wherry.ones(rows, width), wherry.ones(inner, width)
    return 2 * rows * width * inner / _seconds(lambda: F.linear(x, weight))


def _memory_speed() -> float:
    a, b = wherry.ones(2 << 20), wherry.ones(2 << 20)
    return 3 * a.nbytes / _seconds(lambda: a.add_(b))


def measure(config: ModelConfig, tokens: int, offload: PathLike | None) -> Speed:
    """Times the model's own largest kind of product, cut down to a few mebibytes."""
    flops = _product_speed(*(min(size, 1024) for size in (tokens, config.width, config.inner)))
    disk = float("inf") if offload is None else _disk_speed(offload)
    return Speed(flops, _memory_speed(), disk)
