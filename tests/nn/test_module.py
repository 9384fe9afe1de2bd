import copy
import io
import math
import pickle

import pytest
import torch
from mirror import assert_same, copy_state

import wherry
from wherry import nn
from wherry.nn import functional as F


def network(T):
    nn = T.nn
    return nn.ModuleDict(
        {
            "body": nn.Sequential(nn.Conv2d(2, 3, 3, bias=False), nn.BatchNorm2d(3), nn.ReLU(True)),
            "heads": nn.ModuleList(nn.Linear(3, 2) for _ in range(2)),
            "extra": nn.ParameterList([T.zeros(2)]),
        }
    )


def test_names_are_pytorchs():
    ours, theirs = network(wherry), network(torch)
    for walk in ("named_parameters", "named_buffers", "named_modules", "named_children"):
        assert list(dict(getattr(ours, walk)())) == list(dict(getattr(theirs, walk)()))
    for part in ("heads", "body.0", "body.2"):
        assert repr(ours.get_submodule(part)) == repr(theirs.get_submodule(part))


def test_load_state_dict_names_every_problem():
    model = network(wherry)
    state = model.state_dict() | {"stray": wherry.ones(1), "heads.0.bias": wherry.ones(3)}
    del state["body.0.weight"]
    with pytest.raises(RuntimeError, match=r"(?s)Missing.*body.0.weight.*stray.*heads.0.bias"):
        model.load_state_dict(state)
    del state["heads.0.bias"]
    keys = model.load_state_dict(state, strict=False)
    assert keys == (["body.0.weight", "heads.0.bias"], ["stray"])


def saved_and_loaded(model):
    file, fresh = io.BytesIO(), network(wherry)
    wherry.save(model.state_dict(), file)
    file.seek(0)
    fresh.load_state_dict(wherry.load(file))
    fresh.heads[1].weight = fresh.heads[0].weight
    return fresh


@pytest.mark.parametrize(
    "duplicate", [copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model)), saved_and_loaded]
)
def test_a_copy_has_equal_tensors_of_its_own(duplicate):
    model = network(wherry)
    model.heads[1].weight = model.heads[0].weight
    twin = duplicate(model)
    assert twin.heads[1].weight is twin.heads[0].weight
    for (name, a), b in zip(model.state_dict().items(), twin.state_dict().values(), strict=True):
        assert a.equal(b) and a.data_ptr() != b.data_ptr(), name


def test_deleting_a_model_frees_it_at_once():
    before = wherry.memory.allocated()
    model = nn.Sequential(nn.Linear(256, 256))
    assert wherry.memory.allocated() - before >= 256 * 256 * 4
    del model
    assert wherry.memory.allocated() <= before


def test_conversion_keeps_the_parameters_that_an_optimizer_holds():
    model = network(wherry)
    weight = model.heads[0].weight
    model.to("cpu").double()
    assert model.heads[0].weight is weight and weight.dtype == wherry.float64
    assert model.body[1].num_batches_tracked.dtype == wherry.int64


def test_hooks_see_and_change_what_pytorchs_do():
    def run(T, layer):
        seen = []
        layer.register_forward_pre_hook(lambda module, args: args[0] * 2)
        layer.register_forward_hook(lambda module, args, output: output + 1)
        layer.register_forward_hook(lambda module, args, output: output * 0).remove()
        layer.register_full_backward_pre_hook(lambda module, grads: (grads[0] * 3,))
        layer.register_full_backward_hook(lambda module, inputs, outputs: seen.extend(inputs))
        x = T.arange(6.0).view(2, 3).requires_grad_()
        y = layer(x)
        y.square().sum().backward()
        return [y, x.grad, layer.weight.grad, *seen]

    ours, theirs = nn.Linear(3, 2), torch.nn.Linear(3, 2)
    copy_state(ours, theirs)
    for a, b in zip(run(wherry, ours), run(torch, theirs), strict=True):
        assert_same(a, b)


@pytest.mark.parametrize(
    ("fill", "std"),
    [
        (nn.init.xavier_uniform_, math.sqrt(2 / 500)),
        (nn.init.xavier_normal_, math.sqrt(2 / 500)),
        (nn.init.kaiming_uniform_, math.sqrt(2 / 300)),
        (lambda t: nn.init.kaiming_normal_(t, mode="fan_out"), math.sqrt(2 / 200)),
        (lambda t: nn.init.trunc_normal_(t, std=1, a=-1, b=1), 0.5396),
        (nn.init.orthogonal_, math.sqrt(1 / 300)),
        (lambda t: nn.Linear(300, 200).weight, math.sqrt(1 / 900)),
    ],
)
def test_initializers_have_the_right_spread(fill, std):
    wherry.manual_seed(0)
    values = fill(nn.Parameter(wherry.empty(200, 300)))
    assert values.std().item() == pytest.approx(std, rel=0.02)
    assert abs(values.mean().item()) < 0.02 * std


def test_orthogonal_rows():
    rows = nn.init.orthogonal_(wherry.empty(5, 2, 4), 2).flatten(1)
    wherry.testing.assert_close(rows @ rows.T, 4 * wherry.eye(5))


def test_channel_dropout_drops_whole_channels():
    wherry.manual_seed(0)
    planes = nn.Dropout2d(0.25)(wherry.ones(40, 50, 2, 3)).flatten(2)
    assert planes.amin(2).equal(planes.amax(2))
    assert (planes == 0).float().mean().item() == pytest.approx(0.25, abs=0.03)
    assert planes.max().item() == pytest.approx(4 / 3)


@pytest.mark.parametrize("order", [1, 2, math.inf])
def test_clipping(order):
    def run(T):
        parameters = [T.nn.Parameter(T.zeros(shape)) for shape in [(2, 3), (), (4,)]]
        for parameter in parameters[:2]:
            parameter.grad = T.arange(1.0, 1 + parameter.numel()).view(parameter.shape)
        norm = T.nn.utils.clip_grad_norm_(parameters, 2.0, order)
        T.nn.utils.clip_grad_value_(parameters, 1.0)
        return [norm, *(parameter.grad for parameter in parameters)]

    for a, b in zip(run(wherry), run(torch)):
        assert_same(a, b)


def test_max_pool_keeps_a_byte_for_each_result():
    x = wherry.randn(4, 8, 64, 64, requires_grad=True)
    before = wherry.memory.allocated()
    loss = F.max_pool2d(x + 1, 2).sum()
    assert wherry.memory.allocated() - before <= x.numel() / 4 + 1024
    loss.backward()
    assert x.grad.sum().item() == x.numel() / 4


@pytest.mark.parametrize(
    "call",
    [
        "nn.BatchNorm2d(3)(z(1, 3, 1, 1))",
        "nn.BatchNorm2d(3)(z(2, 4, 2, 2))",
        "nn.BatchNorm2d(3)(z(2, 3, 2))",
        "nn.MaxPool2d(3)(z(1, 1, 2, 2))",
        "nn.MaxPool2d(2, padding=2)(z(1, 1, 4, 4))",
        "nn.BCELoss()(z(3) + 2, z(3))",
        "nn.CrossEntropyLoss()(z(2, 3), z(2).long() + 3)",
        "nn.CrossEntropyLoss()(z(2, 3), z(4).long())",
        "nn.Embedding(3, 2)(z(2).long() + 3)",
        "nn.LSTM(3, 4)(z(5, 2, 2))",
        "nn.GRU(3, 4)(z(5, 2, 3), z(1, 3, 4))",
        "nn.MultiheadAttention(5, 2)",
        "nn.Upsample(2, mode='bilinear')(z(1, 1, 4))",
        "nn.Upsample(scale_factor=0.1)(z(1, 1, 4))",
        "nn.Dropout(1.5)",
        "nn.Sequential(z(1))",
        "nn.Module()(z(1))",
    ],
)
def test_mistakes_raise_what_pytorch_raises(call):
    with pytest.raises(Exception) as theirs:
        eval(call, {"nn": torch.nn, "z": torch.zeros})
    with pytest.raises(theirs.type):
        eval(call, {"nn": nn, "z": wherry.zeros})
