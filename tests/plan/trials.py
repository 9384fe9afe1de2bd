"""Runs one training job under several plans, and compares what they leave behind."""

import contextlib
from dataclasses import dataclass

import numpy as np

import wherry

PASSES = ("fuse", "order", "recompute", "spill", "reuse", "pack", "tile")
NO_PASS = dict.fromkeys(PASSES, False)


def only(*names):
    return {name: name in names for name in PASSES}


@dataclass
class Outcome:
    values: list
    plan: object


def as_array(tensor):
    return np.array(tensor.detach().double().numpy())


def run(job, steps=2, on_disk=None, **options):
    """job() gives a step, and a function that lists the tensors to compare afterwards."""
    wherry.manual_seed(0)
    with wherry.disk(on_disk) if on_disk else contextlib.nullcontext():
        step, state = job()
    static = wherry.to_static(step, verify=True, **options)
    results = [static() for _ in range(steps)]
    return Outcome([as_array(t) for t in (*results, *state())], static.last_plan)


def assert_same(outcome, oracle, tolerance=2e-5):
    for index, (found, wanted) in enumerate(zip(outcome.values, oracle.values, strict=True)):
        scale = np.abs(wanted[np.isfinite(wanted)]).max(initial=0)
        np.testing.assert_allclose(
            found, wanted, rtol=0, atol=tolerance * max(scale, 0.01), err_msg=f"value {index}"
        )


def smallest_room(job, thresholds, **options):
    """The arena of the smallest plan."""
    thresholds(room_bytes=1)
    try:
        run(job, steps=1, **options)
    except wherry.BudgetError as error:
        return error.minimum_bytes
    finally:
        thresholds()
    raise AssertionError("an arena of one byte was enough")


def training(model, loss_of, optimizer=None, clip=None):
    """A job's two functions, for plain training."""
    parameters = [p for p in model.parameters() if p.requires_grad]
    optimizer = optimizer or wherry.optim.SGD(parameters, lr=0.1, momentum=0.9)

    def step():
        loss = loss_of()
        loss.backward()
        if clip:
            wherry.nn.utils.clip_grad_norm_(parameters, clip)
        optimizer.step()
        optimizer.zero_grad()
        return loss

    return step, lambda: list(model.state_dict().values())
