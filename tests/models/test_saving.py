"""What is saved is what was trained: dtypes, stop tokens, tied heads and multimodal releases."""

import json

import pytest
import torch
import transformers
from model_folders import assert_same_logits, nudge, reference, with_config, write_model
from safetensors.torch import load_file, save_file

import wherry
from wherry import models
from wherry.models.saving import saved_bytes
from wherry.tokenizer import Tokenizer

UP = "model.layers.0.mlp.up_proj.weight"


def test_only_changed_tensors_are_widened(tmp_path):
    base = write_model(tmp_path / "base", "llama", torch.bfloat16)
    model = models.add_lora(models.from_pretrained(base, dtype="auto"), 2, targets=["up_proj"])
    expected = saved_bytes(model)
    models.save_pretrained(nudge(model), tmp_path / "out")
    saved = load_file(tmp_path / "out/model.safetensors")
    wide = {name.split(".")[-2] for name, tensor in saved.items() if tensor.dtype == torch.float32}
    assert wide == {"up_proj"}
    adapter = load_file(tmp_path / "out/adapter/adapter_model.safetensors")
    assert sum(tensor.nbytes for tensor in (*saved.values(), *adapter.values())) == expected
    # With transformers' default dtype, which follows config.json.
    assert_same_logits(model, transformers.AutoModelForCausalLM.from_pretrained(tmp_path / "out"))
    again = models.from_pretrained(tmp_path / "out", dtype="auto")
    assert again.lm_head.weight.dtype == wherry.bfloat16
    models.save_pretrained(again, tmp_path / "again")
    assert_same_logits(model, transformers.AutoModelForCausalLM.from_pretrained(tmp_path / "again"))


@pytest.mark.parametrize(("dtype", "step"), [("bfloat16", 5e-5), ("float16", 6e-6)])
@pytest.mark.parametrize("widened", [False, True])
def test_an_update_below_the_spacing_survives_16_bits_on_average(tmp_path, dtype, step, widened):
    base = write_model(tmp_path / "base", "llama", getattr(torch, dtype))
    if widened:
        reference(base).save_pretrained(base := tmp_path / "wide")
    model = models.from_pretrained(base)
    with wherry.no_grad():
        model.lm_head.weight.add_(step)
    state = wherry.get_rng_state()
    models.save_pretrained(model, tmp_path / "out", dtype=getattr(wherry, dtype))
    assert wherry.equal(state, wherry.get_rng_state())
    old, new = (load_file(folder / "model.safetensors") for folder in (base, tmp_path / "out"))
    head = old["lm_head.weight"].float()
    large = head.abs() > 0.07
    assert (head + step).to(getattr(torch, dtype)).float()[large].equal(head[large])
    change = (new["lm_head.weight"].float() - head)[large].mean()
    assert change.item() == pytest.approx(step, rel=0.2)
    assert new[UP].float().equal(old[UP].float())
    assert json.loads((tmp_path / "out/config.json").read_text())["dtype"] == dtype


@pytest.mark.parametrize("has_file", [True, False])
def test_stop_token_of_the_template_goes_into_the_generation_config(folder_of, tmp_path, has_file):
    base = with_config(folder_of("llama"), tmp_path / "base")
    (base / "generation_config.json").write_text('{"eos_token_id": 256}')
    if not has_file:
        (base / "generation_config.json").unlink()
    models.save_pretrained(models.from_pretrained(base), tmp_path / "out", Tokenizer(base))
    assert reference(tmp_path / "out").generation_config.eos_token_id == [256, 258]


def test_config_that_says_tied_with_a_head_of_its_own(folder_of, tmp_path):
    base = with_config(folder_of("llama"), tmp_path / "base", tie_word_embeddings=True)
    model = models.from_pretrained(base)
    assert_same_logits(model, reference(folder_of("llama")))
    models.save_pretrained(nudge(model), tmp_path / "out")
    assert not reference(tmp_path / "out").config.tie_word_embeddings
    assert_same_logits(model, reference(tmp_path / "out"))


def test_single_weights_file_wins_over_a_stale_index(folder_of, tmp_path):
    base = with_config(folder_of("llama"), tmp_path / "base")
    index = {"weight_map": {UP: "model-00001-of-00002.safetensors"}}
    (base / "model.safetensors.index.json").write_text(json.dumps(index))
    assert_same_logits(models.from_pretrained(base), reference(folder_of("llama")))


@pytest.mark.parametrize("kind", ["gemma3-vision", "gemma4-vision", "qwen3_5-vision"])
def test_multimodal_release_is_saved_whole(folder_of, tmp_path, kind):
    base = with_config(folder_of(kind), tmp_path / "base")
    (base / "preprocessor_config.json").write_text("{}")
    model = nudge(models.from_pretrained(base))
    models.save_pretrained(model, tmp_path / "out")
    whole, report = transformers.AutoModelForImageTextToText.from_pretrained(
        tmp_path / "out", output_loading_info=True
    )
    assert not any(report.values())
    assert_same_logits(model, whole)
    old, new = (load_file(folder / "model.safetensors") for folder in (base, tmp_path / "out"))
    assert old.keys() == new.keys()
    changed = {name for name in old if not old[name].equal(new[name])}
    assert changed and all("language_model" in name for name in changed)
    assert (tmp_path / "out/preprocessor_config.json").exists()


def test_keys_that_a_release_holds_for_a_sharing_layer_are_kept(folder_of, tmp_path):
    path = with_config(folder_of("gemma4"), tmp_path / "base") / "model.safetensors"
    spare = {"model.layers.4.self_attn.k_proj.weight": torch.ones(32, 32)}
    save_file({name: t.clone() for name, t in load_file(path).items()} | spare, path)
    models.save_pretrained(models.from_pretrained(path.parent), tmp_path / "out")
    assert load_file(tmp_path / "out/model.safetensors").keys() == load_file(path).keys()


def test_adapter_and_merged_model_are_not_saved_over_each_other(folder_of, tmp_path):
    model = models.add_lora(models.from_pretrained(folder_of("llama")), 2)
    models.save_pretrained(model, tmp_path, merge=False)
    with pytest.raises(FileExistsError, match="adapter_config.json"):
        models.save_pretrained(model, tmp_path)
    assert not (tmp_path / "model.safetensors").exists()
