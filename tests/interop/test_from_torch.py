"""`from_torch` on modules written by hand."""

import dataclasses
import json
from typing import NamedTuple

import pytest
import torch
import torch.nn.functional as F
from interop_checks import assert_same, check_training, converted, train
from torch import nn

import wherry


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


class Calls(nn.Module):
    """A module whose forward is `function(self, ...)`."""

    def __init__(self, function, **members):
        super().__init__()
        self.function = function
        for name, member in members.items():
            setattr(self, name, member)

    def forward(self, *args, **kwargs):
        return self.function(self, *args, **kwargs)


def mean_square(output):
    return (output * output).mean()


def check(module, *shape):
    return check_training(
        module, lambda size: {"x": torch.randn(size, *shape)}, mean_square, lambda y: y
    )


def test_a_convolutional_net_with_skips_and_statistics():
    def forward(self, x):
        low = self.down(x)
        joined = torch.cat([self.up(low), F.interpolate(low, scale_factor=2.0), x], 1)
        joined = F.pad(self.norm(joined), (1, 0, 0, 1), mode="reflect")
        return F.adaptive_avg_pool2d(F.avg_pool2d(F.silu(joined), 2), 1).flatten(1)

    down = nn.Sequential(
        nn.Conv2d(2, 3, 3, padding=1), nn.BatchNorm2d(3), nn.ReLU(True), nn.MaxPool2d(2)
    )
    check(
        Calls(forward, down=down, up=nn.ConvTranspose2d(3, 3, 2, 2), norm=nn.GroupNorm(2, 8)),
        2,
        6,
        6,
    )


def test_a_transformer_layer():
    layer = nn.TransformerEncoderLayer(8, 2, 16, dropout=0.0, batch_first=True, norm_first=True)
    check(Calls(lambda self, x: self.layer(x), layer=layer), 5, 8)


def test_recurrent_layers():
    def forward(self, x):
        states, (_, cell) = self.lstm(x)
        return self.cell(self.gru(states)[0][:, -1]) + cell.sum(0)

    lstm = nn.LSTM(3, 4, 2, batch_first=True, bidirectional=True)
    check(
        Calls(forward, lstm=lstm, gru=nn.GRU(8, 4, batch_first=True), cell=nn.GRUCell(4, 4)), 5, 3
    )


def test_tied_weights_buffers_constants_and_writes_through_views():
    def forward(self, x):
        hidden = self.first(x) * self.scale + torch.tensor([1.0, 2.0, 3.0])
        hidden[:, 0] = hidden[:, 1] * 2
        with torch.no_grad():
            self.seen += x.shape[0]
            peak = hidden.abs().max()
        return torch.einsum("bi,bj->bij", self.second(hidden / peak), x)[:, [0, 2]] + self.offset

    module = Calls(forward, first=nn.Linear(3, 3), second=nn.Linear(3, 3), scale=torch.rand(3))
    module.second.weight = module.first.weight
    module.second.bias.requires_grad = False
    module.register_buffer("seen", torch.zeros((), dtype=torch.int64))
    module.register_buffer("offset", torch.rand(3), persistent=False)
    model = check(module, 3)
    assert model.first.weight is model.second.weight and model.seen == 23


def test_a_buffer_that_forward_assigns_is_kept():
    def forward(self, x):
        self.average = 0.9 * self.average + x.mean(0)
        return torch.cond(x.sum() > 0, torch.sin, torch.cos, (self.layer(x),)) + self.average

    module = Calls(forward, layer=nn.utils.parametrizations.weight_norm(nn.Linear(3, 3)))
    module.register_buffer("average", torch.zeros(3))
    check(module, 3)


def test_modes_are_followed_for_each_module_and_the_original_is_left_alone():
    module = nn.Sequential(nn.BatchNorm1d(50), nn.Dropout(0.5))
    model, x = wherry.from_torch(module), torch.randn(8, 50)
    assert 0.3 < (model(x) == 0).float().mean() < 0.7
    model[0].eval()
    mean = model[0].running_mean.clone()
    assert (model(x) == 0).any() and model[0].running_mean.equal(mean)
    output = model.eval()(x)
    assert module.training and module[0].num_batches_tracked == 0
    assert_same(output, model.write_back().eval()(x))


def test_a_branch_on_a_size_is_traced_again_when_it_goes_the_other_way():
    module = Calls(
        lambda self, x: x * 2 if len(x[0]) > 4 else x - x.shape[0] if x.shape[0] > 1 else -x
    )
    model = wherry.from_torch(module)
    for shape in [(3, 6), (2, 3), (5, 3), (1, 3)]:
        x = torch.randn(shape)
        assert_same(model(x), module(x))


class Pair(NamedTuple):
    low: torch.Tensor
    high: torch.Tensor


@dataclasses.dataclass
class Result:
    absent: None
    pair: Pair
    rest: dict


def test_arguments_and_results_keep_their_structure():
    def forward(self, parts, *, scale, name):
        return Result(
            None, Pair(parts["a"][0], parts["a"][1] * scale), {name: [parts["a"][0].shape[0], 7]}
        )

    model, x = wherry.from_torch(Calls(forward)), wherry.ones(2)
    for scale in (2, 3):
        result = model({"a": (x, x)}, scale=scale, name="n")
        assert result.pair.high.tolist() == [scale] * 2
    assert result.absent is None and result[1] is result["rest"] and result.rest == {"n": [2, 7]}
    with pytest.raises(TypeError, match="object"):
        model(object(), scale=1, name="n")


def test_all_that_is_unsupported_is_listed_at_once_with_its_modules():
    class Reversed(torch.autograd.Function):
        forward = staticmethod(lambda ctx, x: x.clone())
        backward = staticmethod(lambda ctx, grad: -grad)

    module = nn.Sequential(
        Calls(lambda self, x: torch.linalg.eigh(x)[1]),
        Calls(lambda self, x: Reversed.apply(x).i0()),
    )
    with pytest.raises(NotImplementedError) as raised:
        wherry.from_torch(module)(wherry.eye(3))
    for line in ("aten.linalg_eigh.default, in 0", "aten.i0.default, in 1", "backward of Reversed"):
        assert line in str(raised.value)
    with pytest.raises(TypeError, match="torch.nn.Module"):
        wherry.from_torch(wherry.nn.ReLU())


def test_layer_drop_that_is_switched_off_is_no_obstacle():
    model = wherry.from_torch(Calls(lambda self, x: x if torch.rand([]) < 0.0 else x + 1))
    assert model(wherry.zeros(2)).tolist() == [1, 1]


def test_a_saved_model_trains_in_a_process_without_pytorch(tmp_path, run_python):
    net = nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4), nn.Tanh())
    module = Calls(
        lambda self, x: self.net(x).view(x.shape[0], 2, 2) + torch.tensor([1.0, 2.0]), net=net
    )
    batches = [{"x": torch.randn(size, 3)} for size in (6, 6, 5)]
    model = wherry.from_torch(module)
    model.trace(**batches[0])
    model.save(tmp_path / "model")
    wherry.save([converted(batch) for batch in batches], tmp_path / "batches")
    script = """
        import json, sys, wherry
        model = wherry.interop.load(sys.argv[1] + "/model")
        optimizer = wherry.optim.SGD(model.parameters(), lr=0.02, momentum=0.5)

        @wherry.to_static(memory="200MiB")
        def step(batch):
            optimizer.zero_grad()
            loss = model(**batch).square().mean()
            loss.backward()
            optimizer.step()
            return loss

        print(json.dumps([step(batch).item() for batch in wherry.load(sys.argv[1] + "/batches")]))
        assert model.eval()(x=wherry.ones(1, 3)).shape == (1, 2, 2)
        model.save(sys.argv[1] + "/trained")
        assert "torch" not in sys.modules
    """
    losses = json.loads(run_python(script, tmp_path))
    assert losses == pytest.approx(train(torch, module, batches, mean_square), rel=1e-4)

    trained, expected = wherry.interop.load(tmp_path / "trained"), net[0].weight.clone()
    nn.init.zeros_(net[0].weight)
    assert_same(trained.write_back(module).net[0].weight, expected)
    with pytest.raises(RuntimeError, match=r"no trace that fits \(x=float32\[2, 2, 3\]\)"):
        trained(x=wherry.ones(2, 2, 3))
    with pytest.raises(ValueError, match="not a converted model"):
        wherry.interop.load(tmp_path / "batches")


class Routed(nn.Module):
    """Sends rows to experts in a loop that only values can decide, and counts its calls."""

    def __init__(self):
        super().__init__()
        self.gate, self.norm = nn.Linear(3, 3), nn.BatchNorm1d(3)
        self.experts = nn.ModuleList(nn.Linear(3, 3) for _ in range(3))
        self.register_buffer("calls", torch.zeros(()))

    def forward(self, x):
        self.calls = self.calls + 1
        self.last = x = self.norm(x)
        weights, choices = self.gate(x).softmax(-1).max(-1)
        with torch.no_grad():
            scale = x.abs().mean()
        result = torch.zeros_like(x)
        for expert in choices.unique().tolist():
            (rows,) = torch.where(choices == expert)
            part = self.experts[expert](x[rows]) * weights[rows].unsqueeze_(1)
            result.index_add_(0, rows, part)
        return result / scale if scale > 0.1 else result


def test_a_module_that_branches_on_values_runs_its_own_code(tmp_path):
    torch.manual_seed(0)
    original = Routed()
    model = check_training(
        original, lambda size: {"x": torch.randn(size, 3)}, lambda y: y.square().mean(), lambda y: y
    )
    assert model.calls.item() == 6 and not hasattr(original, "last")
    with pytest.raises(wherry.interop.UntraceableError, match="only beside PyTorch"):
        model.save(tmp_path / "model.wherry")
