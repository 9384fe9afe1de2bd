"""Matrices in blocks, and frozen matrices that stay in the model's own file."""

import functools
import shutil

import gguf
import numpy as np
import pytest
import torch
from model_folders import assert_same_logits, nudge, reference, token_ids, write_model

import wherry
from wherry import models
from wherry.export import export_gguf
from wherry.models.loading import load_weights, outline, randomize, scaled_down
from wherry.models.source import Source


def rounded(model, kind):
    """transformers' model with the values that quantizing leaves, by the gguf package."""
    head = model.get_output_embeddings().weight
    for name, parameter in model.named_parameters():
        turned = model.config.model_type == "gpt2" and ".h." in name
        values = (parameter.T if turned and parameter.ndim == 2 else parameter).detach().numpy()
        if values.ndim == 2 and values.shape[1] % 32 == 0 and "wpe" not in name:
            form = gguf.GGMLQuantizationType["Q8_0" if parameter is head else kind.upper()]
            values[:] = gguf.dequantize(gguf.quantize(np.ascontiguousarray(values), form), form)
    return model


def gradients(model, offload=None):
    def step(ids):
        loss = model(ids).square().mean()
        loss.backward()

    wherry.to_static(step, offload=offload)(wherry.from_numpy(token_ids()))
    return np.concatenate([p.grad.flatten().numpy() for p in model.parameters() if p.requires_grad])


def with_lora(model):
    wherry.manual_seed(0)
    return nudge(models.add_lora(model, 2))


@pytest.mark.parametrize(
    ("kind", "quantize"), [("llama", "q4_0"), ("qwen2", "q4_0"), ("gpt2", "q8_0")]
)
def test_quantized_model_computes_with_the_rounded_weights(folder_of, tmp_path, kind, quantize):
    before = wherry.memory.allocated()
    model = models.from_pretrained(folder_of(kind), quantize=quantize)
    size = (folder_of(kind) / "model.safetensors").stat().st_size
    assert wherry.memory.allocated() - before < 0.55 * size
    assert not any(parameter.requires_grad for parameter in model.parameters())
    assert_same_logits(model, rounded(reference(folder_of(kind)), quantize))
    models.save_pretrained(model, tmp_path / "floats")
    floats = models.from_pretrained(tmp_path / "floats")
    np.testing.assert_allclose(gradients(with_lora(model)), gradients(with_lora(floats)), atol=1e-5)


def test_adapter_of_a_quantized_model_is_saved_alone_and_names_its_base(folder_of, tmp_path):
    model = with_lora(models.from_pretrained(folder_of("llama"), quantize="q4_0"))
    models.save_pretrained(model, tmp_path)
    assert not (tmp_path / "model.safetensors").exists()
    ids = wherry.from_numpy(token_ids())
    assert wherry.equal(models.from_pretrained(tmp_path)(ids), model(ids))


def test_other_quantizations_are_refused(folder_of):
    with pytest.raises(ValueError, match="q8_0 or q4_0, not 'q3_k'"):
        models.from_pretrained(folder_of("llama"), quantize="q3_k")


@pytest.fixture(scope="module")
def stored_as(tmp_path_factory):
    """A Llama with biases, whose GGUF file has its queries and keys in another order."""

    @functools.cache
    def write(form):
        folder = tmp_path_factory.mktemp("stored")
        base = write_model(folder / "base", "llama-biases", torch.bfloat16)
        if form == "safetensors":
            return base
        quantize = {} if form == "bf16" else {"quantize": form}
        return export_gguf(base, folder / "model.gguf", **quantize)[0]

    return write


@pytest.mark.parametrize("form", ["safetensors", "bf16", "q8_0"])
def test_offloaded_frozen_weights_are_read_from_their_own_file(stored_as, tmp_path, form):
    path = tmp_path / stored_as(form).name
    (shutil.copytree if form == "safetensors" else shutil.copyfile)(stored_as(form), path)
    resident = models.from_pretrained(path, dtype="auto")
    with wherry.disk(tmp_path / "offload"):
        model = models.from_pretrained(path, dtype="auto")
    for name, layer in model.matrices().items():
        assert wherry.equal(layer.pretrained(3, 11), resident.matrices()[name].pretrained(3, 11))
    found = gradients(with_lora(model), tmp_path / "offload")
    np.testing.assert_allclose(found, gradients(with_lora(resident)), atol=1e-5)
    file = path / "model.safetensors" if path.is_dir() else path
    file.write_bytes(file.read_bytes()[::-1])
    with pytest.raises(OSError, match="has changed since it was opened"):
        gradients(model, tmp_path / "offload")


@pytest.mark.parametrize("downloaded", [True, False])
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32])
def test_a_plan_asks_for_no_disk_for_frozen_matrices(tmp_path, monkeypatch, dtype, downloaded):
    source = Source(write_model(tmp_path / "base", "qwen2", dtype))
    if not downloaded:
        monkeypatch.setattr(Source, "download_bytes", 1)
    with wherry.disk(tmp_path / "offload"):
        model = outline(source, dtype="auto")
    step = wherry.to_static(model, offload=tmp_path / "offload")
    vectors = sum(parameter.nbytes for parameter in model.parameters() if parameter.ndim == 1)
    assert step.plan(wherry.from_numpy(token_ids())).disk_bytes == vectors
    monkeypatch.undo()
    load_weights(model)
    assert_same_logits(step, reference(source.folder))


def test_scaled_down_model_is_stored_like_the_whole_and_runs(folder_of):
    whole = outline(Source(folder_of("gemma4")), quantize="q4_0")
    small = scaled_down(whole, layers=2, vocab_size=50)
    randomize(small)
    assert small.lm_head.weight is small.embedding.weight
    assert small.model.layers[1].mlp.up_proj.blocks == whole.model.layers[1].mlp.up_proj.blocks
    assert small(wherry.tensor([[1, 49]])).isfinite().all()
