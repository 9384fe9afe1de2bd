"""Small random-weight model folders, written by transformers."""

import json
import shutil
from itertools import takewhile

import numpy as np
import torch
import transformers

import wherry
import wherry.models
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
_FULL, _SLIDING, _LINEAR = "full_attention", "sliding_attention", "linear_attention"
_TOWER = {
    "hidden_size": 16,
    "intermediate_size": 16,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
}
_GEMMA3 = dict(
    _DECODER,
    num_hidden_layers=3,
    head_dim=12,
    sliding_window=7,
    sliding_window_pattern=2,
    query_pre_attn_scalar=20,
    rope_scaling={"rope_type": "linear", "factor": 8.0},
)
_GEMMA4 = dict(
    _DECODER, head_dim=8, global_head_dim=16, sliding_window=7, final_logit_softcapping=3.0
)
_QWEN3_5 = dict(
    _DECODER,
    num_hidden_layers=3,
    head_dim=16,
    linear_key_head_dim=8,
    linear_value_head_dim=12,
    linear_num_key_heads=2,
    linear_num_value_heads=4,
    rope_parameters={"rope_theta": 500.0, "partial_rotary_factor": 0.5, "mrope_section": [2, 1, 1]},
)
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
    "llama-biases": ("llama", dict(_DECODER, attention_bias=True)),
    "qwen2": ("qwen2", dict(_DECODER, tie_word_embeddings=True)),
    "qwen3": (
        "qwen3",
        dict(_DECODER, head_dim=16, rope_parameters=dict(_SCALED, rope_type="yarn")),
    ),
    "mistral": ("mistral", dict(_DECODER, sliding_window=7, head_dim=12)),
    "ministral": (
        "ministral",
        dict(_DECODER, sliding_window=7, head_dim=12, layer_types=[_SLIDING, _FULL]),
    ),
    "granite4": (
        "granitemoehybrid",
        dict(
            _DECODER,
            layer_types=["attention"] * 2,
            num_local_experts=0,
            shared_intermediate_size=40,
            position_embedding_type="rope",
            mamba_n_heads=4,
            attention_multiplier=0.2,
            residual_multiplier=0.4,
        ),
    ),
    "granite": (
        "granite",
        dict(
            _DECODER,
            embedding_multiplier=3.0,
            attention_multiplier=0.2,
            residual_multiplier=0.4,
            logits_scaling=2.5,
            tie_word_embeddings=True,
        ),
    ),
    "smollm3": (
        "smollm3",
        dict(
            _DECODER,
            num_hidden_layers=3,
            no_rope_layer_interval=2,
            use_sliding_window=True,
            sliding_window=9,
            pad_token_id=5,
        ),
    ),
    "phi3": (
        "phi3",
        dict(
            _DECODER,
            pad_token_id=5,
            sliding_window=30,
            partial_rotary_factor=0.75,
            original_max_position_embeddings=24,
            rope_scaling={
                "type": "longrope",
                "short_factor": [1.0, 1.2, 1.5],
                "long_factor": [1.5, 4.0, 9.0],
            },
        ),
    ),
    "gemma3": ("gemma3_text", dict(_GEMMA3, final_logit_softcapping=3.0, attention_bias=True)),
    "gemma3-vision": (
        "gemma3",
        {
            "text_config": _GEMMA3,
            "vision_config": dict(_TOWER, image_size=8, patch_size=4),
            "mm_tokens_per_image": 1,
        },
    ),
    "gemma4": (
        "gemma4_text",
        dict(
            _GEMMA4,
            num_hidden_layers=5,
            layer_types=[_SLIDING, _FULL, _SLIDING, _SLIDING, _FULL],
            num_kv_shared_layers=2,
            use_double_wide_mlp=True,
            hidden_size_per_layer_input=6,
            vocab_size_per_layer_input=VOCAB,
        ),
    ),
    "gemma4-vision": (
        "gemma4",
        {
            "text_config": dict(
                _GEMMA4,
                hidden_size_per_layer_input=0,
                attention_k_eq_v=True,
                num_global_key_value_heads=1,
                use_bidirectional_attention="vision",
            ),
            "vision_config": dict(
                _TOWER, num_key_value_heads=2, head_dim=8, patch_size=4, position_embedding_size=8
            ),
        },
    ),
    "gemma4-unified": ("gemma4_unified_text", dict(_GEMMA4, attention_k_eq_v=True)),
    "qwen3_5": ("qwen3_5_text", dict(_QWEN3_5, layer_types=[_LINEAR, _FULL, _LINEAR])),
    "qwen3_5-vision": (
        "qwen3_5",
        {
            "text_config": dict(_QWEN3_5, full_attention_interval=3, tie_word_embeddings=True),
            "vision_config": {
                "depth": 1,
                "hidden_size": 16,
                "intermediate_size": 16,
                "num_heads": 2,
                "out_hidden_size": 32,
                "patch_size": 4,
                "num_position_embeddings": 4,
            },
            "tie_word_embeddings": True,
        },
    ),
    "lfm2": (
        "lfm2",
        dict(
            _DECODER,
            num_hidden_layers=3,
            full_attn_idxs=[1],
            conv_bias=True,
            conv_L_cache=4,
            block_multiple_of=16,
        ),
    ),
}
_ENCODER = {key: value for key, value in _DECODER.items() if key != "num_key_value_heads"}
ENCODERS = {
    "bert": ("bert", _ENCODER),
    "distilbert": (
        "distilbert",
        {"vocab_size": VOCAB, "dim": 32, "hidden_dim": 56, "n_layers": 2, "n_heads": 4},
    ),
    "roberta": ("roberta", dict(_ENCODER, type_vocab_size=1, layer_norm_eps=1e-3)),
    "xlm-roberta": ("xlm-roberta", dict(_ENCODER, pad_token_id=2, hidden_act="relu")),
    "modernbert": (
        "modernbert",
        dict(
            _ENCODER,
            num_hidden_layers=3,
            global_attn_every_n_layers=2,
            local_attention=9,
            pad_token_id=1,
            cls_token_id=2,
            sep_token_id=3,
            classifier_pooling="mean",
        ),
    ),
    "modernbert-biases": (
        "modernbert",
        dict(
            _ENCODER,
            **dict.fromkeys(("norm_bias", "attention_bias", "mlp_bias", "classifier_bias"), True),
            local_attention=6,
            pad_token_id=1,
            cls_token_id=2,
            sep_token_id=3,
        ),
    ),
}
FAMILIES = ["gpt2", "llama", "qwen2", "qwen3"]


def write_model(folder, kind, dtype=torch.float32, auto=None, **saving):
    transformers.logging.disable_progress_bar()
    family, settings = (KINDS | ENCODERS)[kind]
    config = transformers.AutoConfig.for_model(family, **json.loads(json.dumps(settings)))
    if auto is None:
        auto = "MaskedLM" if kind in ENCODERS else "CausalLM"
        auto = "ImageTextToText" if "text_config" in settings else auto
    model = getattr(transformers, f"AutoModelFor{auto}").from_config(config)
    generator = torch.Generator().manual_seed(0)
    # Large weights, and biases that are not zero, so that a mistake anywhere shows in the logits.
    with torch.no_grad():
        for name, parameter in model.named_parameters():
            gain = parameter.ndim == 1 and name.endswith("weight")
            # These families' norms add the one themselves.
            gain = gain and not family.startswith(("gemma3", "qwen3_5"))
            parameter.normal_(1.0 if gain else 0.0, 0.15, generator=generator)
        for name, buffer in model.named_buffers():
            if name.endswith("layer_scalar"):
                buffer.uniform_(0.5, 1.5, generator=generator)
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


def nudge(model):
    """Moves every trainable value by a little."""
    wherry.manual_seed(0)
    with wherry.no_grad():
        for parameter in model.parameters():
            if parameter.requires_grad:
                parameter.add_(wherry.randn(parameter.shape) * 0.02)
    return model


def token_ids(rows=2, length=40, seed=0):
    ids = np.random.default_rng(seed).integers(0, VOCAB, (rows, length))
    ids[0, 1] = 5
    return ids


def tree_of(examples, share=True, causal=True):
    """A tree of these lists of tokens, and the indices of each one's tokens in it."""
    tokens, positions, ends, places = [], [], [], {}
    previous, path = [], []
    for number in sorted(range(len(examples)), key=lambda number: examples[number]):
        example = examples[number]
        same = takewhile(lambda pair: pair[0] == pair[1], zip(previous, example, strict=False))
        common = len(list(same)) if share and causal else 0
        path = path[:common] + list(range(len(tokens), len(tokens) + len(example) - common))
        tokens += example[common:]
        positions += range(common, len(example))
        ends += [0] * (len(example) - common)
        for index in path:
            ends[index] = len(tokens)
        previous, places[number] = example, path
    # Two tokens of padding.
    parts = (tokens + [0, 0], positions + [0, 0], [*ends, len(tokens) + 1, len(tokens) + 2])
    tree = wherry.models.Tree(*(wherry.tensor(part) for part in parts))
    return tree, [places[number] for number in range(len(examples))]


def assert_same_gradients(ours, theirs, tolerance=2e-5):
    expected = {
        name.replace("model.language_model.", "model."): parameter.grad
        for name, parameter in theirs.named_parameters()
        if parameter.grad is not None
    }
    assert dict(ours.named_parameters()).keys() == expected.keys()
    for name, parameter in ours.named_parameters():
        np.testing.assert_allclose(
            parameter.grad.numpy(), expected[name].numpy(), atol=tolerance, rtol=0, err_msg=name
        )


def assert_same_logits(model, other, tolerance=1e-4):
    ids = token_ids()
    with wherry.no_grad(), torch.no_grad():
        ours, theirs = model(wherry.from_numpy(ids)), other(torch.from_numpy(ids)).logits
    np.testing.assert_allclose(ours.numpy(), theirs.numpy(), atol=tolerance, rtol=0)
