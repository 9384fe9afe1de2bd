"""The defaults of a job, and its learning-rate schedule."""

from __future__ import annotations

import math
from dataclasses import dataclass

from wherry.finetune.tasks.base import Task
from wherry.models import ModelConfig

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


def choose_length(task: Task, config: ModelConfig) -> int:
    job = task.options
    if job.length is None:
        return min(config.context, task.length if job.data_options.data else DEMO_LENGTH)
    if job.length > config.context:
        raise ValueError(
            f"--length {job.length} is more than the {config.context} positions of {job.model}"
        )
    return job.length


def choose_schedule(task: Task, config: ModelConfig, steps_per_epoch: int) -> Schedule:
    job = task.options
    if job.steps is not None:
        steps = job.steps
    elif job.epochs is None and not job.data_options.data:
        steps = DEMO_STEPS
    else:
        epochs = task.epochs if job.epochs is None else job.epochs
        steps = math.ceil(round(epochs * steps_per_epoch, 6))
    warmup = math.ceil(WARMUP_SHARE * steps) if job.warmup is None else job.warmup
    return Schedule(steps, task.learning_rate(config) if job.lr is None else job.lr, warmup)
