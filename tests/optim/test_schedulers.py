import pytest
import torch

import wherry

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

SCHEDULERS = [
    "LambdaLR(o, [lambda i: 1 / (i + 1), lambda i: i])",
    "MultiplicativeLR(o, lambda i: 0.9)",
    "StepLR(o, 3, 0.5)",
    "MultiStepLR(o, [0, 4, 4, 9])",
    "ConstantLR(o)",
    "LinearLR(o, 0.1, 0.0, 7)",
    "ExponentialLR(o, 0.8)",
    "PolynomialLR(o, 9, 2.0)",
    "CosineAnnealingLR(o, 5, 0.01)",
    "CosineAnnealingWarmRestarts(o, 3, 2, 0.01)",
    "CyclicLR(o, 0.01, [0.1, 0.2], 3, 2, 'triangular2')",
    "CyclicLR(o, 0.01, 0.1, 2, mode='exp_range', gamma=0.9, cycle_momentum=False)",
    "CyclicLR(o, 0.01, 0.1, 2, scale_fn=lambda i: 1 / i)",
    "OneCycleLR(o, [1.0, 0.5], 15)",
    "OneCycleLR(o, 1.0, None, 4, 4, anneal_strategy='linear', three_phase=True)",
    "SequentialLR(o, [LinearLR(o, 0.1, total_iters=4), CosineAnnealingLR(o, 10)], [4])",
    "SequentialLR(o, [ExponentialLR(o, 0.9), ConstantLR(o, 0.5, 3), StepLR(o, 2)], [3, 8])",
    "ChainedScheduler([ConstantLR(o, 0.1, 4), ExponentialLR(o, 0.9)])",
    "ReduceLROnPlateau(o, patience=1, cooldown=2, min_lr=[0.002, 0])",
    "ReduceLROnPlateau(o, 'max', 0.5, 0, 1.5, 'abs')",
]


def make(T, source, kind="SGD(groups, 0.1, 0.9)"):
    groups = [{"params": [T.zeros(1)]}, {"params": [T.zeros(1)], "lr": 0.5}]
    optimizer = eval(kind, vars(T.optim) | {"groups": groups})
    return eval(source, vars(T.optim.lr_scheduler) | {"o": optimizer})


def settings(schedule, epochs):
    values = []
    for epoch in epochs:
        for group, last in zip(schedule.optimizer.param_groups, schedule.get_last_lr()):
            values += [group["lr"], last, group.get("momentum") or group["betas"][0]]
        schedule.step(*[epoch % 5] * ("Plateau" in type(schedule).__name__))
    return values


@pytest.mark.parametrize("kind", ["SGD(groups, 0.1, 0.9)", "Adam(groups, 0.1)"])
@pytest.mark.parametrize("source", SCHEDULERS)
def test_rates_and_momentums_are_pytorchs(source, kind):
    ours, theirs = (settings(make(T, source, kind), range(14)) for T in (wherry, torch))
    assert ours == pytest.approx(theirs, rel=1e-9, abs=1e-15)


@pytest.mark.parametrize("source", SCHEDULERS)
def test_a_restored_schedule_continues(source):
    first, second = make(wherry, source), make(wherry, source)
    settings(first, range(6))
    second.optimizer.load_state_dict(first.optimizer.state_dict())
    second.load_state_dict(first.state_dict())
    assert settings(second, range(6, 14)) == settings(first, range(6, 14))


@pytest.mark.parametrize("source", ["StepLR(o, 2, 0.5", "ExponentialLR(o, 0.5", "LinearLR(o"])
def test_resuming_by_last_epoch(source):
    def rates(T):
        schedule = make(T, source + ")")
        settings(schedule, range(3))
        scope = vars(T.optim.lr_scheduler) | {"o": schedule.optimizer}
        return settings(eval(source + ", last_epoch=3)", scope), range(4))

    assert rates(wherry) == pytest.approx(rates(torch))


def test_warm_restarts_take_fractions_of_an_epoch():
    ours, theirs = (make(T, "CosineAnnealingWarmRestarts(o, 2, 2)") for T in (wherry, torch))
    for epoch in (0.5, 2.25, 7.5):
        ours.step(epoch)
        theirs.step(epoch)
        assert ours.get_last_lr() == pytest.approx(theirs.get_last_lr())
