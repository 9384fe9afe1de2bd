"""Small random-weight model folders, written by transformers."""

import json
import shutil

import numpy as np
import torch
import transformers

import wherry
from wherry.tokenizer import Tokenizer

VOCAB = 263
_DECODER = {
    "vocab_size": VOCAB,
    "hidden_size": 32,
    "intermediate_size": 56,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 128,
    "bos_token_id": 256,
    "eos_token_id": 256,
}
_GPT2 = {
    "vocab_size": VOCAB,
    "n_embd": 32,
    "n_layer": 2,
    "n_head": 4,
    "n_positions": 128,
    "bos_token_id": 256,
    "eos_token_id": 256,
}
_SCALED = {"rope_theta": 500.0, "factor": 4.0, "original_max_position_embeddings": 32}
KINDS = {
    "gpt2": ("gpt2", _GPT2),
    "gpt2-unusual": (
        "gpt2",
        dict(
            _GPT2,
            n_inner=40,
            activation_function="relu",
            scale_attn_by_inverse_layer_idx=True,
            scale_attn_weights=False,
            tie_word_embeddings=False,
        ),
    ),
    "llama": ("llama", dict(_DECODER, pad_token_id=5)),
    "llama3": (
        "llama",
        dict(
            _DECODER,
            tie_word_embeddings=True,
            head_dim=16,
            rope_parameters=dict(
                _SCALED, rope_type="llama3", low_freq_factor=1.0, high_freq_factor=4.0
            ),
        ),
    ),
    "llama-unusual": (
        "llama",
        dict(
            _DECODER,
            attention_bias=True,
            mlp_bias=True,
            hidden_act="gelu",
            rope_parameters={"rope_type": "linear", "rope_theta": 100.0, "factor": 2.0},
        ),
    ),
    "qwen2": ("qwen2", dict(_DECODER, tie_word_embeddings=True)),
    "qwen3": (
        "qwen3",
        dict(_DECODER, head_dim=16, rope_parameters=dict(_SCALED, rope_type="yarn")),
    ),
}
FAMILIES = ["gpt2", "llama", "qwen2", "qwen3"]


def write_model(folder, kind, dtype=torch.float32, **saving):
    transformers.logging.disable_progress_bar()
    family, settings = KINDS[kind]
    config = transformers.AutoConfig.for_model(family, **json.loads(json.dumps(settings)))
    model = transformers.AutoModelForCausalLM.from_config(config)
    generator = torch.Generator().manual_seed(0)
    # Large weights, and biases that are not zero, so that a mistake anywhere shows in the logits.
    with torch.no_grad():
        for name, parameter in model.named_parameters():
            gain = parameter.ndim == 1 and name.endswith("weight")
            parameter.normal_(1.0 if gain else 0.0, 0.15, generator=generator)
    model.to(dtype).save_pretrained(folder, **saving)
    Tokenizer.of_bytes().save(folder)
    return folder


def reference(folder):
    """The folder as transformers loads it, in float32 and without dropout."""
    return transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32).eval()


def with_config(source, target, drop=(), **changes):
    shutil.copytree(source, target)
    config = json.loads((target / "config.json").read_text())
    config = {key: value for key, value in config.items() if key not in drop} | changes
    (target / "config.json").write_text(json.dumps(config))
    return target


def token_ids(rows=2, length=40, seed=0):
    ids = np.random.default_rng(seed).integers(0, VOCAB, (rows, length))
    ids[0, 1] = 5
    return ids


def assert_same_logits(model, other, tolerance=1e-4):
    ids = token_ids()
    with wherry.no_grad(), torch.no_grad():
        ours, theirs = model(wherry.from_numpy(ids)), other(torch.from_numpy(ids)).logits
    np.testing.assert_allclose(ours.numpy(), theirs.numpy(), atol=tolerance, rtol=0)
