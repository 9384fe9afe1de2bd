"""PyTorch's tensors, loaders and files, given to wherry as they are."""

import argparse
import collections
import sys

import numpy as np
import pytest
import torch

import wherry
from wherry import nn
from wherry.nn import functional as F

CALLS = [
    "T.relu(t)",
    "T.cat([w, t], dim=1)",
    "T.reshape(t, (4,))",
    "T.add(w, other=t)",
    "T.einsum('ij,jk->ik', t, t)",
    "T.tensor([t[0, 0], t[1, 1]])",
    "T.linalg.inv(t)",
    "T.nn.functional.cross_entropy(t, t.long()[0])",
    "T.nn.LayerNorm(2)(t)",
    "T.nn.MSELoss()(w, t)",
    "T.distributions.Normal(t, 1.0).log_prob(w)",
    "w @ t",
    "t - w",
    "t == w",
    "w.masked_fill(t > 0, 5)",
    "w.addmm_(t, t)",
    "w[t.long()[0]]",
    "w[t > 0]",
    "t.view_as(w.flatten())",
    "t.to(T.device('cpu'), dtype=T.float64)",
    "T.utils.data.default_collate([(t, 1), (t, 2)])[0]",
    "T.cat([t[:0], t.T, t[:1].expand(2, 2)])",
]


@pytest.mark.parametrize("call", CALLS)
def test_a_pytorch_tensor_is_taken_and_wherry_computes(call):
    def result(T):
        t, w = torch.tensor([[1.0, 0.0], [-2.0, 4.0]]), T.tensor([[1.0, 2.0], [3.0, 4.0]])
        return eval(call, {"T": T, "t": t, "w": w})

    ours = result(wherry)
    assert type(ours) is wherry.Tensor
    torch.testing.assert_close(torch.from_dlpack(ours.detach()), result(torch))


def test_nothing_is_copied():
    t = torch.zeros(2, 3, dtype=torch.bfloat16)
    assert nn.Flatten()(t).data_ptr() == wherry.as_tensor(t).data_ptr() == t.data_ptr()
    assert wherry.tensor(t).data_ptr() != t.data_ptr() and not wherry.is_tensor(t)


@pytest.mark.parametrize(
    "call", [nn.Linear(2, 2), F.relu, wherry.exp, lambda t: wherry.ones(2) * t]
)
def test_a_tensor_that_needs_a_gradient_is_refused(call):
    with pytest.raises(ValueError, match="requires grad.*detach"):
        call(torch.ones(2, requires_grad=True))
    with pytest.raises(TypeError, match="int16"):
        call(torch.ones(2, dtype=torch.int16))


@pytest.mark.parametrize("static", [False, True])
def test_a_pytorch_loader_feeds_a_wherry_model(static):
    torch.manual_seed(0)
    data = torch.utils.data.TensorDataset(torch.randn(10, 3), torch.randint(2, (10,)))
    reference = torch.nn.Linear(3, 2)
    model = nn.Linear(3, 2)
    model.load_state_dict(reference.state_dict())

    def losses(T, model):
        optimizer, device = T.optim.SGD(model.parameters(), 0.5), T.device("cpu")

        def step(x, y):
            optimizer.zero_grad()
            loss = T.nn.functional.cross_entropy(model(x.to(device)), y.to(device))
            loss.backward()
            optimizer.step()
            return loss

        step = wherry.to_static(step) if static and T is wherry else step
        return [step(*batch).item() for batch in torch.utils.data.DataLoader(data, 4)]

    assert losses(wherry, model) == pytest.approx(losses(torch, reference), rel=1e-5)


@pytest.mark.parametrize("zipped", [True, False])
def test_a_run_that_pytorch_saved_goes_on(tmp_path, zipped):
    theirs = torch.nn.Linear(3, 2)
    optimizer = torch.optim.AdamW(theirs.parameters())
    theirs(torch.ones(3)).sum().backward()
    optimizer.step()
    rest = [
        theirs.bias,
        theirs.bias.detach(),
        torch.Size([2]),
        torch.bfloat16,
        collections.Counter([1]),
    ]
    state = {"model": theirs.state_dict(), "optimizer": optimizer.state_dict(), "rest": rest}
    torch.save(state, tmp_path / "run.pt", _use_new_zipfile_serialization=zipped)

    loaded = wherry.load(tmp_path / "run.pt", map_location=lambda storage, place: storage)
    bias, tied, *others = loaded["rest"]
    assert bias.requires_grad and bias.data_ptr() == tied.data_ptr()
    assert others == [(2,), wherry.bfloat16, {1: 1}]
    ours = nn.Linear(3, 2)
    ours.load_state_dict(loaded["model"])
    resumed = wherry.optim.AdamW(ours.parameters())
    resumed.load_state_dict(loaded["optimizer"])
    ours(wherry.ones(3)).sum().backward()
    resumed.step()
    optimizer.step()
    np.testing.assert_allclose(ours.weight.detach(), theirs.weight.detach(), rtol=1e-5)


def test_files_that_are_refused(tmp_path, monkeypatch):
    path = tmp_path / "run.pt"
    torch.save({"args": argparse.Namespace(lr=1)}, path)
    with pytest.raises(ValueError, match="would run argparse.Namespace"):
        wherry.load(path, weights_only=False)
    path.write_bytes(path.read_bytes()[:200])
    with pytest.raises(ValueError, match="damaged"):
        wherry.load(path)
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(ValueError, match="pip install torch"):
        wherry.load(path)


def test_dlpack_gives_the_version_that_is_asked_for():
    x = wherry.ones(2)
    assert '"dltensor"' in repr(x.__dlpack__()) and '"dltensor"' in repr(
        x.__dlpack__(max_version=(0, 8))
    )
    assert '"dltensor_versioned"' in repr(x.__dlpack__(max_version=(1, 0)))
    np.from_dlpack(x)[0] = 5
    assert x.tolist() == [5, 1]

    frozen = np.ones(2)
    frozen.flags.writeable = False
    again = np.from_dlpack(wherry.from_numpy(frozen))
    assert np.shares_memory(again, frozen) and not again.flags.writeable
    with pytest.raises(BufferError, match="copy=False"):
        wherry.from_numpy(frozen).__dlpack__(copy=False)


def test_any_device_can_be_named_and_only_the_cpu_used():
    gpu = wherry.device("cuda:1")
    assert (gpu.type, gpu.index, repr(gpu)) == ("cuda", 1, repr(torch.device("cuda:1")))
    assert gpu == wherry.device("cuda", 1) != wherry.device("cpu")
    with pytest.raises(RuntimeError, match="CPU only"):
        nn.Linear(1, 1).to(gpu)
    kinds = (wherry.cuda, wherry.mps, wherry.xpu, wherry.mtia, wherry.accelerator)
    assert not any(kind.is_available() for kind in (*kinds, wherry.backends.mps))
