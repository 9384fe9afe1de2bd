"""Model folders as they are found in the wild, and as they break."""

import json
import os

import pytest
import torch
from model_folders import assert_same_logits, reference, with_config
from safetensors.torch import load_file, save_file

from wherry import models


def with_tensors(source, target, change):
    path = with_config(source, target) / "model.safetensors"
    tensors = change({name: tensor.clone() for name, tensor in load_file(path).items()})
    save_file(tensors, path)
    return target


def test_old_gpt2_checkpoint_without_prefix_and_with_masks(folder_of, tmp_path):
    def age(tensors):
        tensors = {name.removeprefix("transformer."): t for name, t in tensors.items()}
        tensors["h.0.attn.bias"] = torch.ones(1, 1, 8, 8, dtype=torch.bool)
        tensors["h.0.attn.masked_bias"] = torch.tensor(-1e4)
        return tensors | {"lm_head.weight": tensors["wte.weight"].clone()}

    model = models.from_pretrained(with_tensors(folder_of("gpt2"), tmp_path / "old", age))
    assert model.lm_head.weight is model.transformer.wte.weight
    models.save_pretrained(model, tmp_path / "out")
    assert_same_logits(model, reference(folder_of("gpt2")))
    assert_same_logits(model, reference(tmp_path / "out"))


def test_tied_weight_stored_under_the_heads_name(folder_of, tmp_path):
    def rename(tensors):
        return {name.replace("model.embed_tokens", "lm_head"): t for name, t in tensors.items()}

    folder = with_tensors(folder_of("qwen2"), tmp_path / "m", rename)
    assert_same_logits(models.from_pretrained(folder), reference(folder_of("qwen2")))


@pytest.mark.parametrize("kind", ["llama3", "llama-unusual", "qwen3"])
@pytest.mark.parametrize("key", ["rope_type", "type"])
def test_both_rope_dialects_agree(folder_of, tmp_path, kind, key):
    rope = json.loads((folder_of(kind) / "config.json").read_text())["rope_parameters"]
    theta = rope.pop("rope_theta")
    rope[key] = rope.pop("rope_type")
    old = with_config(
        folder_of(kind), tmp_path / "m", ["rope_parameters"], rope_theta=theta, rope_scaling=rope
    )
    assert models.read_config(old) == models.read_config(folder_of(kind))
    assert models.read_config(old).rope.kind != "default"


@pytest.mark.parametrize(
    ("kind", "changes", "message"),
    [
        ("llama", {"model_type": "mamba"}, "unknown architecture.*'mamba'.*gpt2, .*llama"),
        ("llama", {"architectures": ["LlamaForQuestionAnswering"]}, "architectures"),
        ("llama", {"quantization_config": {"quant_method": "gptq"}}, "quantized"),
        ("llama", {"rope_scaling": {"type": "dynamic", "factor": 2}}, "type = 'dynamic'"),
        ("llama", {"rope_parameters": {"rope_theta": 9.0, "sections": [1]}}, "sections"),
        ("llama", {"partial_rotary_factor": 0.5}, "partial_rotary_factor"),
        ("llama", {"rope_interleaved": True}, "rope_interleaved"),
        ("llama", {"sliding_window": 16}, "sliding_window"),
        ("llama", {"final_logit_softcapping": 30.0}, "softcapping"),
        ("llama", {"hidden_act": "mish"}, "hidden_act = 'mish'"),
        ("llama", {"num_key_value_heads": 3}, "divisor of num_attention_heads"),
        ("llama", {"num_hidden_layers": 10**9}, "from 1 to 1024"),
        ("llama", {"hidden_size": "32"}, "hidden_size must be a whole number"),
        ("llama", {"rms_norm_eps": float("nan")}, "rms_norm_eps"),
        (
            "qwen2",
            {"use_sliding_window": True, "sliding_window": 8, "max_window_layers": 1},
            "full",
        ),
        ("qwen3", {"layer_types": ["full_attention", "sliding_attention"]}, "layer_types"),
        ("qwen3", {"model_type": "qwen3_moe", "num_experts": 128}, "mixture of experts"),
        ("mistral", {"model_type": "mixtral", "num_local_experts": 8}, "mixture of experts"),
        ("gemma4-vision", {"text_config": {"enable_moe_block": True}}, "mixture of experts"),
        ("granite4", {"num_local_experts": 64}, "mixture of experts"),
        ("granite4", {"layer_types": ["mamba", "attention"]}, "no Mamba layer"),
        ("gemma4", {"num_kv_shared_layers": 4}, "a layer of each type"),
        ("gemma4", {"use_bidirectional_attention": "all"}, "use_bidirectional_attention"),
        ("gemma3", {"layer_types": ["full_attention"]}, "each of the 3 layers"),
        ("phi3", {"head_dim": 16}, "short_factor must hold 6 numbers"),
        ("qwen3_5", {"linear_num_key_heads": 3}, "divisor of linear_num_value_heads"),
        ("bert", {"position_embedding_type": "relative_key"}, "position_embedding_type"),
        ("bert", {"is_decoder": True}, "is_decoder"),
        ("gpt2", {"add_cross_attention": True}, "add_cross_attention"),
    ],
)
def test_unsupported_config_is_refused_without_weights(folder_of, tmp_path, kind, changes, message):
    folder = with_config(folder_of(kind), tmp_path / "m", **changes)
    (folder / "model.safetensors").unlink()
    with pytest.raises(ValueError, match=message):
        models.from_pretrained(folder)


def test_notes_of_other_tools_are_accepted_and_code_is_never_run(folder_of, tmp_path):
    notes = {
        "unsloth_version": "1.0",
        "rope_interleaved": False,
        "partial_rotary_factor": 1.0,
        "_attn_implementation_autoset": True,
        "auto_map": {"AutoModelForCausalLM": "custom.Model"},
    }
    folder = with_config(folder_of("llama"), tmp_path / "m", **notes)
    (folder / "custom.py").write_text("raise SystemExit('the code ran')")
    models.save_pretrained(models.from_pretrained(folder), tmp_path / "out")
    assert "auto_map" not in (tmp_path / "out/config.json").read_text()
    assert not (tmp_path / "out/custom.py").exists()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"model.norm.weight": None}, "lack model.norm.weight"),
        ({"model.norm.weight": torch.ones(3)}, r"is \[3\], but config.json implies \[32\]"),
        ({"model.layers.2.mlp.up_proj.weight": torch.ones(3)}, "without model.layers.2"),
        ({"model.norm.weight": torch.ones(32, dtype=torch.int8)}, "quantized"),
        ({"model.norm.weight": torch.ones(32, dtype=torch.uint8)}, "quantized"),
    ],
)
def test_weights_that_do_not_fit_the_config(folder_of, tmp_path, change, message):
    def apply(tensors):
        return {name: t for name, t in (tensors | change).items() if t is not None}

    with pytest.raises(ValueError, match=message):
        models.from_pretrained(with_tensors(folder_of("qwen2"), tmp_path / "m", apply))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: data[:-10], "truncated"),
        (lambda data: data[:100], "truncated"),
        (lambda data: b"", "truncated"),
        (lambda data: data + b"x", "damaged"),
        (lambda data: b"\xff" * 8 + data[8:], "the limit is 16 MiB"),
        (lambda data: data.replace(b'"shape":[', b'"shape":{', 1), "not valid JSON"),
        (lambda data: data.replace(b'"shape":[96]', b'"shape":[-6]', 1), "no valid dtype, shape"),
        (lambda data: data.replace(b'"shape":[96]', b'"shape":[97]', 1), "offsets span"),
        (lambda data: b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (lambda data: b"<!DOCTYPE html><html>", "not a safetensors file"),
    ],
)
def test_damaged_weights_name_the_file(folder_of, tmp_path, damage, message):
    path = with_config(folder_of("gpt2"), tmp_path / "m") / "model.safetensors"
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(ValueError, match=f"model.safetensors.*{message}"):
        models.from_pretrained(path.parent)


def test_file_that_shrinks_while_it_is_read(folder_of, tmp_path):
    folder = with_config(folder_of("gpt2"), tmp_path / "m")
    with models.open_weights(folder) as weights:
        os.truncate(folder / "model.safetensors", 5000)
        with pytest.raises(OSError, match="truncated"):
            weights.read("transformer.wte.weight")


def test_missing_pieces(folder_of, tmp_path):
    with pytest.raises(FileNotFoundError, match="no model folder"):
        models.from_pretrained(tmp_path / "nothing")
    with pytest.raises(FileNotFoundError, match="no config.json"):
        models.from_pretrained(tmp_path)
    folder = with_config(folder_of("gpt2"), tmp_path / "m")
    (folder / "model.safetensors").rename(folder / "pytorch_model.bin")
    with pytest.raises(models.UnsupportedModelError, match="pickle"):
        models.from_pretrained(folder)
    index = folder / "model.safetensors.index.json"
    index.write_text('{"weight_map": {"a": "part.safetensors"}}')
    with pytest.raises(FileNotFoundError, match="part.safetensors is missing"):
        models.from_pretrained(folder)
    index.write_text('{"weight_map": {"a": "../part.safetensors"}}')
    with pytest.raises(ValueError, match="not a safetensors file of this folder"):
        models.from_pretrained(folder)
