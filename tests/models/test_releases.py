"""Settings in the dialects of the released models, which transformers no longer writes."""

import json

import pytest
import torch
import transformers
from model_folders import VOCAB, assert_same_logits, reference

from wherry import models

SMALL = {
    "vocab_size": VOCAB,
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "pad_token_id": 0,
    "bos_token_id": 1,
    "eos_token_id": 2,
}
FULL, SLIDING = "full_attention", "sliding_attention"
DIALECTS = {
    "Mistral-7B-v0.3": {"model_type": "mistral", "rope_theta": 1e6, "sliding_window": None},
    "Ministral-8B": {
        "model_type": "mistral",
        "head_dim": 8,
        "layer_types": [FULL, SLIDING],
        "sliding_window": 9,
    },
    "Phi-3-mini-128k": {
        "model_type": "phi3",
        "max_position_embeddings": 1024,
        "original_max_position_embeddings": 64,
        "rope_scaling": {"type": "su", "short_factor": [1, 1.1, 2, 3], "long_factor": [1, 2, 4, 8]},
        "sliding_window": 262144,
    },
    "Phi-4-mini": {
        "model_type": "phi3",
        **dict.fromkeys(("attention_bias", "lm_head_bias", "mlp_bias"), False),
        **dict.fromkeys(("full_attn_mod", "interpolate_factor"), 1),
        "embd_pdrop": 0.0,
        "max_position_embeddings": 1024,
        "original_max_position_embeddings": 32,
        "partial_rotary_factor": 0.75,
        "rope_scaling": {"type": "longrope", "short_factor": [1, 1, 1], "long_factor": [1, 3, 9]},
        "tie_word_embeddings": True,
    },
    "SmolLM3-3B": {
        "model_type": "smollm3",
        "max_window_layers": 28,
        "no_rope_layers": [1, 0],
        "pretraining_tp": 2,
        "rope_scaling": None,
        "rope_theta": 5e6,
        "sliding_window": None,
    },
    "gemma-3-4b": {
        "model_type": "gemma3_text",
        "attn_logit_softcapping": None,
        "cache_implementation": "hybrid",
        "num_hidden_layers": 6,
        "rope_local_base_freq": 50,
        "rope_scaling": {"factor": 8.0, "rope_type": "linear"},
        "rope_theta": 900,
        "sliding_window": 9,
    },
    "gemma-4-E2B": {
        "model_type": "gemma4_text",
        **dict.fromkeys(("expert_intermediate_size", "num_experts", "top_k_experts")),
        **dict.fromkeys(("num_global_key_value_heads", "use_bidirectional_attention")),
        "enable_moe_block": False,
        "final_logit_softcapping": 30.0,
        "global_head_dim": 16,
        "head_dim": 8,
        "hidden_size_per_layer_input": 4,
        "layer_types": [SLIDING, FULL] * 2,
        "num_hidden_layers": 4,
        "num_kv_shared_layers": 2,
        "sliding_window": 9,
        "vocab_size_per_layer_input": VOCAB + 7,
    },
    "gemma-4-31B": {
        "model_type": "gemma4_text",
        "attention_k_eq_v": True,
        "global_head_dim": 16,
        "head_dim": 8,
        "hidden_size_per_layer_input": 0,
        "num_global_key_value_heads": 1,
        "use_bidirectional_attention": "vision",
    },
    "Qwen3.5-4B": {
        "model_type": "qwen3_5_text",
        "attn_output_gate": True,
        "full_attention_interval": 2,
        "layer_types": ["linear_attention", FULL],
        "linear_num_key_heads": 1,
        "linear_num_value_heads": 2,
        "mamba_ssm_dtype": "float32",
        "mlp_only_layers": [],
        "mtp_num_hidden_layers": 1,
        "mtp_use_dedicated_embeddings": False,
        "rope_parameters": {
            "mrope_interleaved": True,
            "mrope_section": [11, 11, 10],
            "partial_rotary_factor": 0.25,
            "rope_theta": 10000000,
            "rope_type": "default",
        },
    },
    "LFM2-350M": {
        "model_type": "lfm2",
        **dict.fromkeys(("block_use_swiglu", "block_use_xavier_init", "use_pos_enc"), True),
        **dict.fromkeys(("block_mlp_init_scale", "block_out_init_scale"), 1.0),
        "block_ff_dim": 500,
        "block_norm_eps": 1e-05,
        "conv_dim": 32,
        "full_attn_idxs": [1],
        "num_heads": 4,
        "rope_theta": 1e6,
        "tie_embedding": True,
    },
}


@pytest.mark.parametrize("name", DIALECTS)
def test_released_dialect_gives_the_logits_of_transformers(tmp_path, name):
    text = json.dumps(SMALL | DIALECTS[name])
    (tmp_path / "config.json").write_text(text)
    config = transformers.AutoConfig.from_pretrained(tmp_path, initializer_range=0.1)
    torch.manual_seed(0)
    transformers.AutoModelForCausalLM.from_config(config).save_pretrained(tmp_path)
    (tmp_path / "config.json").write_text(text)
    assert_same_logits(models.from_pretrained(tmp_path), reference(tmp_path))
