import copy

import pytest
import torch
from mirror import assert_same, copy_state, names

import wherry

OPTIMIZERS = [
    "SGD(p, 0.1)",
    "SGD(p, 0.1, 0.9, weight_decay=0.1, nesterov=True)",
    "SGD(p, 0.1, 0.9, 0.5, maximize=True)",
    "Adam(p, 0.01, weight_decay=0.1)",
    "Adam(p, 0.01, (0.5, 0.6), amsgrad=True)",
    "AdamW(p, 0.01, weight_decay=0.5, maximize=True)",
    "Adamax(p, 0.01, weight_decay=0.1)",
    "RAdam(p, 0.01, weight_decay=0.1, maximize=True)",
    "RMSprop(p)",
    "RMSprop(p, 0.01, 0.9, 1e-6, 0.1, 0.5, True)",
    "Adadelta(p, 2.0, 0.8, weight_decay=0.1)",
    "Adagrad(p, 0.1)",
    "Adagrad(p, 0.1, 0.2, 0.1, 0.3)",
    "Adafactor(p, 0.6, weight_decay=0.1)",
    "NAdam(p, 0.01, weight_decay=0.1, momentum_decay=0.5)",
    "ASGD(p, 0.1, 0.1, t0=2, weight_decay=0.1)",
    "Rprop(p, 0.2, maximize=False)",
]


def network(T):
    return T.nn.Sequential(T.nn.Linear(4, 5), T.nn.Tanh(), T.nn.Linear(5, 3))


def optimizer_for(T, model, source):
    groups = [{"params": model[0].parameters()}, {"params": model[2].parameters(), "lr": 0.03}]
    return eval(f"T.optim.{source}", {"T": T, "p": groups})


def stepper(T, model, optimizer):
    x = names(T)["c"](6, 4)

    def step():
        optimizer.zero_grad()
        (model(x) - x[:, :3]).square().mean().backward()
        optimizer.step()

    return step


@pytest.mark.parametrize("static", [False, True], ids=["eager", "static"])
@pytest.mark.parametrize("source", OPTIMIZERS)
def test_five_steps_match_pytorch(source, static):
    torch.manual_seed(0)
    models = network(wherry), network(torch)
    copy_state(*models)
    for T, model in zip((wherry, torch), models):
        optimizer = optimizer_for(T, model, source)
        schedule = T.optim.lr_scheduler.ExponentialLR(optimizer, 0.9)
        step = stepper(T, model, optimizer)
        step = wherry.to_static(step) if static and T is wherry else step
        for _ in range(5):
            step()
            schedule.step()
    for ours, theirs in zip(*(model.parameters() for model in models)):
        assert_same(ours, theirs)


@pytest.mark.parametrize("source", OPTIMIZERS)
def test_a_restored_optimizer_continues_exactly(source):
    model = network(wherry)
    optimizer = optimizer_for(wherry, model, source)
    for _ in range(2):
        stepper(wherry, model, optimizer)()
    twin = copy.deepcopy(model)
    restored = optimizer_for(wherry, twin, source)
    restored.load_state_dict(optimizer.state_dict())
    stepper(wherry, model, optimizer)()
    stepper(wherry, twin, restored)()
    assert all(a.equal(b) for a, b in zip(model.parameters(), twin.parameters()))


@pytest.mark.parametrize("source", OPTIMIZERS)
def test_every_step_has_the_first_steps_plan(source):
    model = network(wherry)
    optimizer = optimizer_for(wherry, model, source)
    step = wherry.to_static(stepper(wherry, model, optimizer))
    step()
    made = wherry._C.plans_made()
    optimizer.param_groups[0]["lr"] /= 2
    step()
    assert wherry._C.plans_made() == made


def test_a_users_own_optimizer_gets_hooks_and_groups():
    class SignDescent(wherry.optim.Optimizer):
        def __init__(self, params):
            super().__init__(params, {"lr": 0.5})

        @wherry.no_grad()
        def step(self):
            for group in self.param_groups:
                for p in group["params"]:
                    p.add_(p.grad.sign(), alpha=-group["lr"])

    weight, calls = wherry.nn.Parameter(wherry.tensor([1.0, -2.0])), []
    optimizer = SignDescent([weight])
    optimizer.register_step_post_hook(lambda *_: calls.append(weight.tolist()))
    weight.square().sum().backward()
    optimizer.step()
    assert calls == [[0.5, -1.5]]


@pytest.mark.parametrize(
    "source", ["SGD([], 0.1)", "SGD(p, -1)", "SGD(p, nesterov=True)", "Adam(p, betas=(1, 0.5))"]
)
def test_bad_settings(source):
    with pytest.raises(ValueError):
        optimizer_for(wherry, network(wherry), source)


@pytest.mark.parametrize("settings", [{}, {"nesterov": False, "adjust_lr_fn": "match_rms_adamw"}])
def test_muon_matches_pytorch(settings):
    torch.manual_seed(0)
    models = network(wherry), network(torch)
    copy_state(*models)
    for T, model in zip((wherry, torch), models):
        optimizer = T.optim.Muon([model[0].weight, model[2].weight], 0.05, **settings)
        for _ in range(3):
            stepper(T, model, optimizer)()
    for ours, theirs in zip(*(model.parameters() for model in models)):
        assert ours.flatten().tolist() == pytest.approx(theirs.flatten().tolist(), abs=3e-3)


@pytest.mark.parametrize("settings", [{"lr": 0.3}, {"line_search_fn": "strong_wolfe"}])
def test_lbfgs_visits_the_points_that_pytorchs_does(settings):
    def visited(T):
        x = T.tensor([-1.2, 1.0, 0.5], dtype=T.float64, requires_grad=True)
        optimizer, losses = T.optim.LBFGS([x], max_iter=8, history_size=4, **settings), []

        def rosenbrock():
            optimizer.zero_grad()
            loss = (100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2).sum()
            loss.backward()
            losses.append(loss.item())
            return loss

        for _ in range(3):
            optimizer.step(rosenbrock)
            optimizer.load_state_dict(optimizer.state_dict())
        return losses

    assert visited(wherry) == pytest.approx(visited(torch), rel=1e-6)
