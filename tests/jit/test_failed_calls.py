"""Training goes on after a call that was only planned, was refused, or failed while it ran."""

import pytest

import wherry
from wherry import nn


class Averaging(wherry.optim.Optimizer):
    """Written as users write theirs: state made on the first step, and `.data` replaced."""

    def __init__(self, params):
        super().__init__(params, {})

    @wherry.no_grad()
    def step(self):
        for p in self.param_groups[0]["params"]:
            state = self.state[p]
            if not state:
                state.update(count=0, total=wherry.zeros_like(p))
            state["count"] += 1
            state["total"].add_(p.grad)
            p.data = p.data - 0.1 * state["total"] / state["count"]


def train(optimizer_of, before_each_step):
    wherry.manual_seed(0)
    model = nn.Sequential(nn.Linear(4, 8), nn.BatchNorm1d(8), nn.Linear(8, 3))
    optimizer, x = optimizer_of(model.parameters()), wherry.randn(6, 4)

    @wherry.to_static
    def step(target):
        for _ in range(2):
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(x), target).backward()
            optimizer.step()

    target = wherry.randint(3, (6,))
    for _ in range(2):
        before_each_step(step, target)
        step(target)
    return [p.tolist() for p in model.parameters()]


def bad_target(step, target):
    with pytest.raises(IndexError):
        step(target + 3)


@pytest.mark.parametrize("optimizer_of", [Averaging, wherry.optim.AdamW])
@pytest.mark.parametrize("failure", [bad_target, lambda step, target: step.plan(target)])
def test_the_optimizer_is_as_it_was(optimizer_of, failure):
    assert train(optimizer_of, failure) == train(optimizer_of, lambda step, target: None)


def test_a_layer_made_in_an_abandoned_call_is_not_silently_zero():
    made = []
    wherry.to_static(lambda: made.append(nn.Linear(2, 2))).plan()
    with pytest.raises(RuntimeError, match="only planned"):
        made[0].weight.tolist()


def test_the_minimum_of_a_step_that_ends_by_reading_its_loss_is_enough(run_python):
    output = run_python("""
        import wherry

        layer = wherry.nn.Linear(1024, 2048)
        optimizer = wherry.optim.AdamW(layer.parameters())

        def step():
            loss = layer(wherry.ones(1024)).sum()
            loss.backward()
            optimizer.step()
            return loss.item()

        try:
            wherry.to_static(step, memory="2MiB")()
        except wherry.BudgetError as error:
            wherry.to_static(step, memory=error.minimum_bytes)()
            assert wherry.memory.resident_peak() <= error.minimum_bytes
            print(error)
    """)
    assert "where it reads a value" in output
