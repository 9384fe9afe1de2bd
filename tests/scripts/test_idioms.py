"""Lines from the kinds of script that people have, on wherry and on PyTorch."""

import copy
import importlib
import textwrap

import numpy as np
import pytest
import torch
from mirror import assert_same, copy_state, names, tensors_in

import wherry

IDIOMS = {
    "size_average": """
        x, y = r(4, 3), ints(3, 4)
        result = [F.nll_loss(x, y, size_average=False), nn.CrossEntropyLoss(reduce=False)(x, y)]
        result += [F.mse_loss(x, -x, size_average=True), nn.L1Loss(size_average=False)(x, -x)]
    """,
    "factor first": """
        x, y = c(3), c(3)
        result = x.add_(-0.1, y).addcmul_(0.5, y, y).addcdiv_(2, y, y + 1)
    """,
    "sparse embedding": """
        table = nn.Embedding.from_pretrained(c(5, 2), freeze=False, sparse=True)
        table(ints(5, 3)).square().sum().backward()
        T.optim.SGD(table.parameters(), 0.1).step()
        result = table.weight
    """,
    "narrow integers": "result = T.tensor(np.int8([1, -2])).long(), T.as_tensor(np.int16([3])) / 2",
    "own optimizer": """
        class Plain(T.optim.Optimizer):
            def __init__(self, params, lr=imported("optim.optimizer").required):
                super().__init__(params, {"lr": lr})

            def __setstate__(self, state):
                super().__setstate__(state)

        with pytest.raises(ValueError, match="lr"):
            Plain([r(1)])
        result = copy.deepcopy(Plain([r(2)], 0.1)).param_groups[0]["params"]
    """,
    "averaging rates": """
        result = []
        for epochs, strategy in ((3, "cos"), (4, "linear"), (0, "cos")):
            optimizer = T.optim.SGD([r(1)], 0.5)
            schedule = T.optim.swa_utils.SWALR(optimizer, 0.1, epochs, strategy)
            for _ in range(6):
                result.append(T.tensor(schedule.get_last_lr()))
                schedule.step()
    """,
    "lazy layers": """
        def made():
            return nn.Sequential(
                *(nn.LazyConv2d(4, 3, groups=2), nn.LazyBatchNorm2d()),
                *(nn.LazyConvTranspose2d(2, 2), nn.Flatten(), nn.LazyLinear(3)),
            )

        model, loaded, x = made(), made(), c(2, 6, 4, 4)
        early = list(model.parameters())
        y = model(x)
        loaded.load_state_dict(model.state_dict())
        assert all(a is b for a, b in zip(early, model.parameters())) and T.equal(loaded(x), y)
        assert (type(model[4]), model[4].in_features) == (nn.Linear, 18) and early[0].std() > 0
        result = [T.tensor(p.shape) for p in early]
    """,
    "parametrization": """
        class Symmetric(nn.Module):
            def forward(self, x):
                return x.triu() + x.triu(1).T

        parametrize, layer = nn.utils.parametrize, same(nn.Linear(3, 3))
        own = layer.weight
        parametrize.register_parametrization(layer, "weight", Symmetric())
        parametrize.register_parametrization(layer, "weight", nn.Tanh())
        layer(c(2, 3)).sum().backward()
        twin = copy.deepcopy(layer)
        parametrize.remove_parametrizations(layer, "weight")
        assert type(layer) is nn.Linear and layer.weight is own
        assert list(twin.state_dict()) == ["bias", "parametrizations.weight.original"]
        result = own, own.grad
    """,
    "normalized weights": """
        first = nn.utils.parametrizations.weight_norm(nn.Conv1d(2, 3, 2))
        model = same(nn.Sequential(first, nn.utils.parametrizations.spectral_norm(nn.Linear(3, 4))))
        (model(c(2, 4)) * model(c(2, 4))).sum().backward()
        result = [p.grad for p in model.parameters()], list(model.buffers())
    """,
    "marks of compilers": """
        layer = same(nn.Linear(2, 2))
        compiled = T.compile(layer, backend="eager", disable=False)
        assert compiled._orig_mod.weight is layer.weight and type(compiled._orig_mod) is nn.Linear
        attention = imported("nn.attention")
        with attention.sdpa_kernel(attention.SDPBackend.MATH), T.backends.cudnn.flags(False):
            result = T.compiler.disable(T.jit.ignore(lambda x: layer(x)))(c(2))
    """,
    "profiler": """
        profiler = T.profiler
        plan = profiler.schedule(wait=1, warmup=1, active=1, repeat=1)
        with profiler.profile(activities=[profiler.ProfilerActivity.CPU], schedule=plan) as run:
            for step in range(3):
                with profiler.record_function(f"span{step}"):
                    result = c(2).exp()
                run.step()
        table = run.key_averages().table(sort_by="cpu_time_total", row_limit=10)
        assert "exp" in table and "span2" in table and "span1" not in table
    """,
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", IDIOMS)
def test_an_idiom_gives_pytorchs_result(name):
    originals = []

    def same(module):
        if isinstance(module, torch.nn.Module):
            originals.append(copy.deepcopy(module))
        else:
            copy_state(module, originals.pop(0))
        return module

    def run(T):
        scope = names(T) | {"np": np, "copy": copy, "pytest": pytest, "same": same}
        scope["imported"] = lambda path: importlib.import_module(f"{T.__name__}.{path}")
        exec(textwrap.dedent(IDIOMS[name]), scope)
        return tensors_in(scope["result"])

    for theirs, ours in zip(run(torch), run(wherry), strict=True):
        assert_same(ours, theirs)
