"""The forms of to_static, and what a call does and does not change."""

import copy
import pickle

import pytest

import wherry
from wherry import nn

ROOMY = "64GiB"


class Job:
    def __init__(self):
        wherry.manual_seed(0)
        self.model = nn.Sequential(
            nn.Linear(4, 8), nn.BatchNorm1d(8), nn.Dropout(0.25), nn.ReLU(), nn.Linear(8, 3)
        )
        self.optimizer = wherry.optim.AdamW(self.model.parameters(), lr=0.01)
        self.x, self.y = wherry.randn(6, 4), wherry.randint(3, (6,))

    def step(self, set_to_none=True):
        self.optimizer.zero_grad(set_to_none)
        loss = nn.functional.cross_entropy(self.model(self.x), self.y)
        loss.backward()
        nn.utils.clip_grad_norm_(self.model.parameters(), 0.5)
        self.optimizer.step()
        return loss

    def state(self):
        tensors = [*self.model.state_dict().values(), wherry.get_rng_state()]
        tensors += [p.grad for p in self.model.parameters()]
        tensors += [t for state in self.optimizer.state.values() for t in state.values()]
        return [None if t is None else t.tolist() for t in tensors]


@pytest.mark.parametrize("set_to_none", [True, False])
@pytest.mark.parametrize("memory", [None, ROOMY])
def test_training_matches_eager_mode(memory, set_to_none):
    eager = Job()
    expected = [eager.step(set_to_none).item() for _ in range(4)]
    step = wherry.to_static(Job().step, memory=memory)
    assert [step(set_to_none).item() for _ in range(4)] == pytest.approx(expected, rel=1e-5)


def test_the_first_step_has_the_plan_of_all_later_ones():
    job = Job()
    step = wherry.to_static(job.step)
    step()
    made = wherry._C.plans_made()
    for lr in (0.1, 0.2):
        job.optimizer.param_groups[0]["lr"] = lr
        step()
    assert wherry._C.plans_made() == made


def fails(job):
    job.step()
    raise KeyError("after the update")


@pytest.mark.parametrize("steps_before", [0, 2])
@pytest.mark.parametrize("how", ["plan", "budget", "exception"])
def test_a_refusal_changes_no_tensor(how, steps_before):
    job = Job()
    for _ in range(steps_before):
        job.step()
    before = job.state()
    if how == "plan":
        assert wherry.to_static(job.step).plan().peak_bytes > 0
    elif how == "budget":
        with pytest.raises(wherry.BudgetError) as caught:
            wherry.to_static(job.step, memory="2MiB")()
        assert pickle.loads(pickle.dumps(caught.value)).minimum_bytes > 2**21
    else:
        with pytest.raises(KeyError):
            wherry.to_static(fails)(job)
    assert job.state() == before
    loss = job.step().item()
    untouched = Job()
    assert loss == [untouched.step().item() for _ in range(steps_before + 1)][-1]


def test_planning_leaves_an_older_graph_usable():
    w = wherry.ones(3, requires_grad=True)
    h = w * 3
    loss = (h * h).sum()

    def spoil():
        loss.backward()
        h.mul_(w)

    wherry.to_static(spoil).plan()
    assert w.grad is None
    (loss + h.sum()).backward()
    assert w.grad.tolist() == [21] * 3


def test_a_tensor_from_an_abandoned_record_raises_when_read():
    leaked = []
    wherry.to_static(lambda x: leaked.append(x + 1)).plan(wherry.ones(2))
    with pytest.raises(RuntimeError, match="only planned"):
        leaked[0].tolist()


def test_what_python_holds_escapes_and_a_dead_cycle_does_not():
    held = []

    def function(x):
        held.append(x + 1)
        cycle = [x + 2]
        cycle.append(cycle)
        return cycle[0].sum()

    x = wherry.ones(100_000)
    before = wherry.memory.allocated()
    assert wherry.to_static(function)(x).item() == 300_000
    assert x.nbytes <= wherry.memory.allocated() - before < 1.1 * x.nbytes
    assert held[0].sum().item() == 200_000


def test_reading_a_value_mid_step_commits_nothing():
    def function(x):
        x.add_(1)
        if x.sum() > 3:
            x.mul_(x[x > 1].numel())
        return x.sum().item()

    step, x = wherry.to_static(function), wherry.tensor([0.0, 1.0, 2.0])
    assert __file__ in str(step.plan(x))
    assert x.tolist() == [0, 1, 2]
    assert (step(x), x.tolist()) == (12, [2, 4, 6])


def test_a_budget_releases_used_gradients():
    job = Job()
    wherry.to_static(job.step, memory=ROOMY)()
    weight = job.model[0].weight
    with pytest.raises(RuntimeError, match="keep_grads=True"):
        weight.grad.tolist()
    with pytest.raises(RuntimeError, match="keep_grads=True"):
        weight.sum().backward()
    job.optimizer.zero_grad(set_to_none=False)
    assert weight.grad.abs().sum().item() == 0
    wherry.to_static(job.step, memory=ROOMY, keep_grads=True)()
    assert weight.grad.abs().sum().item() > 0


@pytest.mark.parametrize("set_to_none", [True, False])
def test_a_gan_trains_under_a_budget(set_to_none):
    def train(convert):
        wherry.manual_seed(0)
        maker, judge = nn.Linear(4, 4), nn.Linear(4, 1)
        makers, judges = (wherry.optim.SGD(net.parameters(), lr=0.1) for net in (maker, judge))

        def improve(optimizer, sign):
            optimizer.zero_grad(set_to_none=set_to_none)
            (sign * judge(maker(wherry.randn(8, 4))).tanh().mean()).backward()
            optimizer.step()

        step = convert(improve)
        for _ in range(3):
            step(makers, -1)
            step(judges, 1)
        return wherry.cat([maker.weight, judge.weight])

    planned = train(lambda function: wherry.to_static(function, memory=ROOMY))
    assert wherry.allclose(planned, train(lambda function: function), atol=1e-6)


def test_a_step_that_forgets_zero_grad_is_told_that_the_gradients_are_gone():
    layer = nn.Linear(4, 1)
    optimizer = wherry.optim.SGD(layer.parameters(), lr=0.1)

    @wherry.to_static(memory=ROOMY)
    def step():
        layer(wherry.ones(4)).sum().backward()
        optimizer.step()

    step()
    with pytest.raises(RuntimeError, match="keep_grads=True"):
        step()


def test_compile_takes_pytorchs_arguments():
    layer, x = nn.Linear(3, 3), wherry.ones(2, 3)
    compiled = wherry.compile(layer, mode="max-autotune", fullgraph=True, backend="inductor")
    assert isinstance(compiled, nn.Linear)
    assert wherry.allclose(compiled(x), layer(x))
    assert compiled.last_plan.ops() == ["linear"]
    assert wherry.compile(dynamic=True)(wherry.exp).plan(x).ops() == ["exp"]
    assert wherry.compile(layer, disable=True) is layer


def test_a_module_converts_after_its_gradients_were_released():
    job = Job()
    wherry.to_static(job.step, memory=ROOMY)()
    assert {p.dtype for p in job.model.double().parameters()} == {wherry.float64}


def test_a_budget_does_not_release_the_callers_tensors():
    a, b, given = nn.Parameter(wherry.ones(2)), nn.Parameter(wherry.ones(2)), wherry.ones(2)
    a.grad, b.grad = given, b.detach()
    wherry.to_static(wherry.optim.SGD([a, b], lr=0.5).step, memory=ROOMY)()
    assert (given.tolist(), b.tolist()) == ([1, 1], [0.5, 0.5])


def test_an_error_at_run_time_names_the_line():
    def look_up(table, ids):
        return nn.functional.embedding(ids, table)

    line = look_up.__code__.co_firstlineno + 1
    with pytest.raises(IndexError, match=f"(?s)7.*{__file__}:{line}"):
        wherry.to_static(look_up)(wherry.ones(3, 2), wherry.tensor([7]))


def test_a_module_stays_a_module():
    inner = nn.Sequential(nn.Linear(3, 3), nn.Dropout(0.5))
    static = wherry.to_static(inner)
    outer = nn.Sequential(static).eval()
    x = wherry.ones(2, 3)
    assert list(outer.state_dict()) == ["0.0.weight", "0.0.bias"]
    assert wherry.allclose(outer(x), inner(x))
    assert static.last_plan.arena_bytes == static.plan(x).arena_bytes
    outer(x).sum().backward()
    assert inner[0].bias.grad.tolist() == [2, 2, 2]
    twin = copy.deepcopy(static)
    nn.init.zeros_(inner[0].weight)
    assert not wherry.allclose(twin(x), static(x))


def test_static_modules_and_methods_are_copied_and_pickled():
    whole, patched, x = wherry.to_static(nn.Linear(3, 3)), nn.Linear(3, 3), wherry.ones(3)
    patched.forward = wherry.to_static(patched.forward)
    for module in (whole, patched):
        assert module(x).tolist() == copy.deepcopy(module)(x).tolist()
    loaded = pickle.loads(pickle.dumps(whole))
    assert loaded(x).tolist() == whole(x).tolist()
    assert loaded.last_plan is not None


def test_a_static_function_can_be_checkpointed():
    x = wherry.tensor([0.5], requires_grad=True)
    wherry.utils.checkpoint.checkpoint(wherry.to_static(lambda x: x.exp().sin()), x).backward()
    assert x.grad.item() == pytest.approx((x.exp().cos() * x.exp()).item())


def test_decorators_methods_and_nesting():
    class Scaler:
        factor = 3

        @wherry.to_static(memory=ROOMY)
        def scale(self, x):
            return {"scaled": double(x) * self.factor}

    @wherry.to_static
    def double(x):
        return x * 2

    assert Scaler().scale(wherry.ones(1))["scaled"].item() == 6
    assert Scaler().scale.plan(wherry.ones(1)).peak_bytes > 0
    assert double.__name__ == "double"


@pytest.mark.parametrize(
    ("text", "size"),
    [
        ("2GB", 2e9),
        ("2g", 2**31),
        ("2 GiB", 2**31),
        ("1.5G", 1.5 * 2**30),
        ("2048MiB", 2**31),
        (2**31, 2**31),
    ],
)
def test_budgets_parse(text, size):
    assert wherry.memory.parse_size(text) == size


@pytest.mark.parametrize("memory", ["2", 2, 0, -5, "lots", "", "1e99GiB", True])
def test_a_bad_budget_shows_the_forms(memory):
    with pytest.raises(ValueError, match="GiB"):
        wherry.to_static(lambda: None, memory=memory)
