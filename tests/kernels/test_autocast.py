import threading
import warnings

import numpy as np
import pytest

import wherry
import wherry.nn.functional as F
from wherry import amp, nn
from wherry.utils.checkpoint import checkpoint

pytestmark = pytest.mark.filterwarnings("ignore:autocast. (this CPU|wherry only)")


def network():
    wherry.manual_seed(0)
    model = nn.Sequential(nn.LayerNorm(32), nn.Linear(32, 256), nn.GELU(), nn.Linear(256, 7))
    return model, wherry.randn(500, 32), wherry.randint(0, 7, (500,))


def test_products_are_narrow_and_losses_and_gradients_are_not():
    model, x, target = network()
    exact = F.cross_entropy(model(x), target)
    expected = wherry.autograd.grad(exact, list(model.parameters()))
    with wherry.autocast("cpu"):
        logits = model(x)
        loss = F.cross_entropy(logits, target)
        heads = x.view(1, 2, 250, 32)
        assert (x @ x.T).dtype is wherry.bfloat16
        assert F.scaled_dot_product_attention(heads, heads, heads).dtype is wherry.bfloat16
        assert (x.double() @ x.double().T).dtype is wherry.float64
    loss.backward()
    assert (logits.dtype, loss.dtype) == (wherry.bfloat16, wherry.float32)
    assert loss.item() == pytest.approx(exact.item(), rel=2e-3)
    for parameter, wanted in zip(model.parameters(), expected):
        assert parameter.grad.dtype is wherry.float32
        allowed = 0.03 * wanted.abs().max().item()
        np.testing.assert_allclose(parameter.grad.numpy(), wanted.numpy(), atol=allowed)


def test_saved_activations_take_half_the_memory():
    model, x, _ = network()

    def held(enabled):
        before = wherry.memory.allocated()
        with wherry.autocast("cpu", enabled=enabled):
            out = model(x)
        assert out.requires_grad
        return wherry.memory.allocated() - before

    full = held(False)
    assert held(True) < 0.55 * full


@pytest.mark.parametrize("how", ["static", "checkpoint"])
def test_gradients_equal_plain_eager_ones(how):
    def gradient(how):
        model, x, target = network()

        def step(x):
            with wherry.autocast("cpu"):
                out = checkpoint(model, x, use_reentrant=False) if how == "checkpoint" else model(x)
                loss = F.cross_entropy(out, target)
            loss.backward()

        (wherry.to_static(step) if how == "static" else step)(x)
        return model[1].weight.grad.numpy()

    np.testing.assert_allclose(gradient(how), gradient("eager"), atol=1e-4)


def test_nests_and_survives_exceptions():
    region = wherry.autocast("cpu", dtype=wherry.float16)
    with pytest.raises(KeyError), region, region:
        with wherry.autocast("cpu", enabled=False):
            assert not amp.is_autocast_enabled()
        with wherry.autocast("cpu"):
            assert amp.get_autocast_dtype() is wherry.float16
        raise KeyError
    assert not amp.is_autocast_enabled()


def test_decorates_and_belongs_to_one_thread():
    @wherry.autocast("cpu")
    def observe():
        seen = [amp.is_autocast_enabled()]
        thread = threading.Thread(target=lambda: seen.append(amp.is_autocast_enabled()))
        thread.start()
        thread.join()
        return seen

    assert observe() == [True, False]


@pytest.mark.parametrize("native", [False, True])
def test_says_when_it_is_no_faster(monkeypatch, native):
    monkeypatch.setattr(amp, "has_native_bfloat16", lambda: native)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        wherry.autocast("cpu")
    assert ["neither AVX-512 BF16 nor AMX" in str(w.message) for w in caught] == [True] * (
        not native
    )


def test_bad_arguments():
    with pytest.raises(RuntimeError, match="'cpu' only, not on 'tpu'"):
        wherry.autocast("tpu")
    with pytest.warns(UserWarning, match="disabled"), wherry.autocast("cpu", wherry.float64):
        assert not amp.is_autocast_enabled()
