"""How long a job trains, at which learning rate, and when it is evaluated."""

from __future__ import annotations

import math
from dataclasses import dataclass

from wherry.finetune.data import Dataset
from wherry.finetune.options import MOST_STEPS
from wherry.finetune.tasks.base import Task
from wherry.models import ModelConfig
from wherry.models.source import Source

# With no data of the user's, the job is a demonstration, sized to take minutes.
DEMO_LENGTH = 128
DEMO_STEPS = 60
WARMUP_SHARE = 0.05
FINAL_LR_SHARE = 0.1
EVALUATIONS = 10
# Evaluations that nobody asked for take at most this share of the time.
EVALUATION_SHARE = 0.03
# A token costs this much more to train on than to evaluate.
TRAINING_COST = 2.5
# What `--time` leaves over for steps that are slower than the mean.
SPARE_TIME_SHARE = 0.02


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


def choose_length(task: Task, source: Source) -> int:
    job, config = task.options, source.config
    if job.length is None:
        usual = task.usual_length(source) if job.data_options.data else DEMO_LENGTH
        return min(config.context, usual)
    if job.length > config.context:
        raise ValueError(
            f"--length {job.length} is more than the {config.context} positions of {job.model}"
        )
    return job.length


def choose_schedule(task: Task, config: ModelConfig, steps_per_epoch: int) -> Schedule:
    job = task.options
    if job.steps is not None:
        steps = job.steps
    elif job.epochs is None and job.time is not None:
        steps = MOST_STEPS
    elif job.epochs is None and not job.data_options.data:
        steps = DEMO_STEPS
    else:
        epochs = task.epochs if job.epochs is None else job.epochs
        steps = math.ceil(round(epochs * steps_per_epoch, 6))
    lr = task.learning_rate(config) if job.lr is None else job.lr
    return Schedule(steps, lr, _warmup(job.warmup, steps))


def _warmup(given: int | None, steps: int) -> int:
    return math.ceil(WARMUP_SHARE * steps) if given is None else given


class Recipe:
    """`asked` is the options' schedule. `schedule` is the same, or less if `--time` is short."""

    def __init__(self, task: Task, config: ModelConfig, dataset: Dataset) -> None:
        self._options = job = task.options
        self.epoch = -(-len(dataset.train) // (job.batch * job.accumulate))
        self.asked = self.schedule = choose_schedule(task, config, self.epoch)
        self.seconds = job.seconds
        held_out = dataset.held_out.tokens / max(1, dataset.train.tokens)
        self._steps_apart = math.ceil(self.epoch * held_out / TRAINING_COST / EVALUATION_SHARE)

    def fit_to_clock(self, done: int, spent: float, step_seconds: float) -> None:
        left = (1 - SPARE_TIME_SHARE) * (self.seconds or math.inf) - spent
        steps = int(min(self.asked.steps, done + max(0, left) / step_seconds))
        self.schedule = Schedule(steps, self.asked.lr, _warmup(self._options.warmup, steps))

    def evaluation_interval(self, steps: int) -> int:
        if self._options.eval_every:
            return self._options.eval_every
        tenth = max(1, math.ceil(steps / EVALUATIONS))
        return tenth if self._options.keep == "best" else max(tenth, self._steps_apart)

    def evaluates_at(self, step: int, evaluated: int) -> bool:
        """Whether an evaluation is due, the latest having been after step `evaluated`."""
        interval = self.evaluation_interval(self.schedule.steps)
        left = self.schedule.steps - step
        if self._options.eval_every:
            return step % interval == 0 and left > 0
        # One just before the last would say the same.
        return step - evaluated >= interval and 2 * left >= interval
