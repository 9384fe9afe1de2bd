"""`from_torch` on many of transformers' architectures: one loss, and its gradients."""

import copy

import pytest
import torch
import transformers as tf
from interop_checks import assert_same

import wherry

SMALL = {
    "vocab_size": 64,
    **dict.fromkeys(["hidden_size", "d_model", "embedding_size", "pooler_hidden_size"], 16),
    **dict.fromkeys(
        ["intermediate_size", "moe_intermediate_size", "d_ff", "ffn_dim", "d_inner"], 16
    ),
    **dict.fromkeys(["encoder_ffn_dim", "decoder_ffn_dim", "shared_expert_intermediate_size"], 16),
    **dict.fromkeys(["num_hidden_layers", "encoder_layers", "decoder_layers"], 1),
    **dict.fromkeys(["num_attention_heads", "num_key_value_heads", "decoder_attention_heads"], 2),
    **dict.fromkeys(["num_experts", "num_local_experts", "n_routed_experts"], 4),
    "head_dim": 8,
    "d_kv": 8,
    "num_experts_per_tok": 2,
    "num_decoder_layers": 1,
    "pad_token_id": 0,
    "bos_token_id": 1,
    "eos_token_id": 2,
    "image_size": 16,
}
SPEECH = {
    "conv_dim": (8, 8),
    "conv_stride": (2, 2),
    "conv_kernel": (3, 3),
    "num_feat_extract_layers": 2,
    "num_conv_pos_embedding_groups": 2,
}
MOE = {"first_k_dense_replace": 0, "n_group": 1, "topk_group": 1, "kv_lora_rank": 8}
# The model type, its head, and the settings that SMALL does not reach.
MODELS = {
    "mixtral": ("CausalLM", {"output_router_logits": True}),
    "bart": ("SequenceClassification", {}),
    "qwen2_moe": ("CausalLM", {}),
    "qwen3_moe": ("CausalLM", {}),
    "olmoe": ("CausalLM", {}),
    "granitemoe": ("CausalLM", {}),
    "gpt_oss": ("CausalLM", {"num_hidden_layers": 2, "sliding_window": 4}),
    "deepseek_v3": ("CausalLM", {**MOE, "q_lora_rank": 8, "qk_rope_head_dim": 8}),
    "switch_transformers": (
        "Seq2SeqLM",
        {
            "num_layers": 2,
            "num_decoder_layers": 2,
            "num_sparse_encoder_layers": 1,
            "num_sparse_decoder_layers": 1,
            "decoder_start_token_id": 0,
        },
    ),
    "t5": ("SequenceClassification", {"decoder_start_token_id": 0}),
    "mbart": ("Seq2SeqLM", {}),
    "longformer": ("MaskedLM", {"attention_window": 4}),
    "deberta-v2": ("MaskedLM", {"relative_attention": True, "pos_att_type": ["p2c", "c2p"]}),
    "modernbert": ("MaskedLM", {}),
    "xlnet": ("SequenceClassification", {"n_head": 2, "d_head": 8}),
    "mamba": ("CausalLM", {}),
    "falcon": ("CausalLM", {"alibi": True}),
    "opt": ("CausalLM", {"word_embed_proj_dim": 16}),
    "gemma2": ("CausalLM", {}),
    "swin": (
        "ImageClassification",
        {"embed_dim": 8, "depths": [2, 1], "num_heads": [1, 2], "window_size": 2},
    ),
    "wav2vec2": ("AudioClassification", SPEECH),
}
QUICK = ("mixtral",)
UNTRACEABLE = ("switch_transformers", "longformer")


def batch_for(head):
    if head == "ImageClassification":
        return {"pixel_values": torch.randn(3, 3, 16, 16), "labels": torch.tensor([0, 1, 1])}
    if head == "AudioClassification":
        return {"input_values": torch.randn(3, 64), "labels": torch.tensor([0, 1, 1])}
    ids, mask = torch.randint(3, 64, (3, 8)), torch.ones(3, 8, dtype=torch.long)
    ids[:, 5], ids[0, 6:], mask[0, 6:] = 2, 0, 0
    labels = torch.tensor([0, 1, 1]) if head == "SequenceClassification" else ids.clone()
    return {"input_ids": ids, "attention_mask": mask, "labels": labels}


@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=() if n in QUICK else pytest.mark.slow) for n in MODELS]
)
def test_loss_and_gradients_are_pytorchs(name):
    head, settings = MODELS[name]
    defaults = tf.AutoConfig.for_model(name)
    small = {
        key: value
        for key, value in SMALL.items()
        if defaults.attribute_map.get(key, key) in vars(defaults)
    }
    small = {defaults.attribute_map.get(key, key): value for key, value in small.items()}
    torch.manual_seed(0)
    config = tf.AutoConfig.for_model(name, **{**small, **settings})
    original = getattr(tf, f"AutoModelFor{head}").from_config(config).eval()
    reference, model, batch = copy.deepcopy(original), wherry.from_torch(original), batch_for(head)

    @wherry.to_static
    def step():
        loss = model(**batch).loss
        loss.backward()
        return loss

    expected = reference(**batch).loss
    expected.backward()
    assert_same(step(), expected)
    assert bool(model._untraceable) == (name in UNTRACEABLE)
    for (path, ours), theirs in zip(model.named_parameters(), reference.parameters()):
        if theirs.grad is not None:
            assert_same(ours.grad, theirs.grad, path)
