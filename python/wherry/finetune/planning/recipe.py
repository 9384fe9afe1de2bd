"""The defaults of a job, and its learning-rate schedule."""

from __future__ import annotations

import math
from dataclasses import dataclass

from wherry.finetune.job import Job
from wherry.models import ModelConfig

DEFAULT_LENGTH = 512
DEFAULT_EPOCHS = 3
# With no data of the user's, the job is a demonstration, sized to take minutes.
DEMO_LENGTH = 128
DEMO_STEPS = 60
WARMUP_SHARE = 0.05
FINAL_LR_SHARE = 0.1


@dataclass(frozen=True)
class Schedule:
    """Linear warm-up to `lr`, then a cosine down to a tenth of it."""

    steps: int
    lr: float
    warmup: int

    def at(self, step: int) -> float:
        if step <= self.warmup:
            return self.lr * step / self.warmup
        progress = (step - self.warmup - 1) / max(1, self.steps - self.warmup - 1)
        share = (1 + math.cos(math.pi * progress)) / 2
        return self.lr * (FINAL_LR_SHARE + (1 - FINAL_LR_SHARE) * share)


def choose_length(job: Job, config: ModelConfig) -> int:
    if job.length is None:
        return min(config.context, DEFAULT_LENGTH if job.data_options.data else DEMO_LENGTH)
    if job.length > config.context:
        raise ValueError(
            f"--length {job.length} is more than the {config.context} positions of {job.model}"
        )
    return job.length


def choose_schedule(job: Job, config: ModelConfig, steps_per_epoch: int) -> Schedule:
    if job.steps is not None:
        steps = job.steps
    elif job.epochs is not None:
        steps = math.ceil(round(job.epochs * steps_per_epoch, 6))
    else:
        steps = DEFAULT_EPOCHS * steps_per_epoch if job.data_options.data else DEMO_STEPS
    lr = job.lr
    if lr is None:
        # Adam's best rate falls as 1 / width; adapters start at zero, and want a higher one.
        lr = float(f"{(0.1 if job.lora is None else 0.5) / max(64, config.width):.1e}")
    warmup = math.ceil(WARMUP_SHARE * steps) if job.warmup is None else job.warmup
    return Schedule(steps, lr, warmup)
