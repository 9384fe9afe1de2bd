"""Adapters on any layer, rows that are trained whole, and adapter folders as models."""

import peft
import pytest
import torch
from model_folders import assert_same_logits, nudge, reference, with_config, write_model
from safetensors.torch import load_file, save_file

import wherry
from wherry import models
from wherry.models.loading import load_weights, outline
from wherry.models.lora import attach_lora, reset_lora
from wherry.models.source import Source
from wherry.models.untrained import untrained_rows

ENDS = ["embed_tokens", "lm_head"]


def peft_adapter(base, folder, **settings):
    torch.manual_seed(0)
    model = peft.get_peft_model(reference(base), peft.LoraConfig(r=3, lora_alpha=5, **settings))
    with torch.no_grad():
        for parameter in model.parameters():
            if parameter.requires_grad:
                parameter.add_(torch.randn_like(parameter) * 0.05)
    model.save_pretrained(folder)
    return model.eval()


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("kind", "targets", "rows"),
    [
        ("llama", ENDS, ()),
        ("qwen2", ENDS, ()),
        ("qwen2", ["lm_head"], (258,)),
        ("gpt2", ["wte", "c_fc"], (258,)),
        ("gemma3", ["embed_tokens"], ()),
        ("llama", None, (258, 7)),
        ("gemma3", None, (258, 7)),
        *((kind, None, ()) for kind in ("phi3", "gemma4", "qwen3_5", "lfm2")),
        *((f"{kind}-vision", None, ()) for kind in ("gemma3", "gemma4", "qwen3_5")),
    ],
)
def test_every_way_of_loading_an_adapter_gives_the_trained_logits(
    folder_of, tmp_path, kind, targets, rows
):
    base = folder_of(kind)
    model = models.add_lora(models.from_pretrained(base), 4, targets=targets, rows=rows)
    assert_same_logits(model, reference(base))
    models.save_pretrained(nudge(model), tmp_path / "merged")
    with pytest.raises(AssertionError):
        assert_same_logits(model, reference(base), 1e-2)
    merged = reference(tmp_path / "merged")
    assert_same_logits(model, merged)
    assert merged.config.tie_word_embeddings == (model.config.tied and targets is None)
    models.save_pretrained(model, tmp_path / "alone", merge=False)
    assert_same_logits(model, peft.PeftModel.from_pretrained(reference(base), tmp_path / "alone"))
    assert_same_logits(models.from_pretrained(tmp_path / "alone"), merged)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    "settings",
    [
        {"target_modules": ["v_proj", *ENDS]},
        {"target_modules": ["v_proj"], "trainable_token_indices": [9, 4], "use_rslora": True},
    ],
)
def test_adapter_folder_is_merged_for_full_training(folder_of, tmp_path, settings):
    theirs = peft_adapter(folder_of("qwen2"), tmp_path / "adapter", **settings)
    model = outline(Source(tmp_path / "adapter"))
    parameters = list(model.parameters())
    load_weights(model)
    assert_same_logits(model.eval(), theirs)
    assert model.lora is None and all(parameter.requires_grad for parameter in parameters)
    assert list(map(id, model.parameters())) == list(map(id, parameters))
    models.save_pretrained(model, tmp_path / "out")
    assert_same_logits(model, reference(tmp_path / "out"))


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("llama", {"rank_pattern": {"q_proj": 6}, "alpha_pattern": {r"1\.self_attn\.v_proj": 40}}),
        ("llama", {"rank_pattern": {"q_proj": 1}, "use_rslora": True}),
        ("llama", {"modules_to_save": [*ENDS, "norm"]}),
        ("qwen2", {"modules_to_save": ENDS}),
        ("qwen2", {"modules_to_save": ["embed_tokens"]}),
        ("qwen2", {"modules_to_save": ["lm_head", "mlp"]}),
    ],
)
def test_adapter_with_ranks_or_whole_layers_of_its_own(tmp_path, kind, settings):
    base, folder = write_model(tmp_path / "base", kind, torch.bfloat16), tmp_path / "adapter"
    theirs = peft_adapter(base, folder, target_modules=["q_proj", "v_proj"], **settings)
    merged = outline(Source(folder))
    load_weights(merged)
    assert_same_logits(merged.eval(), theirs)
    with wherry.disk(tmp_path / "offload"):
        model = outline(Source(folder), dtype="auto")
    attach_lora(model, 4, None, None, rows=[258])
    load_weights(model)
    assert_same_logits(model.eval(), theirs)
    models.save_pretrained(nudge(model), tmp_path / "out")
    assert_same_logits(model, reference(tmp_path / "out"))
    adapted = peft.PeftModel.from_pretrained(reference(base), tmp_path / "out/adapter")
    assert_same_logits(model, adapted)


def test_adapter_for_a_larger_vocabulary_is_refused_with_the_shapes(folder_of, tmp_path):
    model = reference(folder_of("llama"))
    model.resize_token_embeddings(270, mean_resizing=False)
    settings = peft.LoraConfig(target_modules=["q_proj"], modules_to_save=ENDS)
    peft.get_peft_model(model, settings).save_pretrained(tmp_path, save_embedding_layers=False)
    with pytest.raises(ValueError, match=r"it has \[270, 32\], and the model takes \[263, 32\]"):
        models.from_pretrained(tmp_path)


@pytest.mark.parametrize("rank", [2, 5])
def test_adapter_folder_is_continued_by_lora(tmp_path, rank):
    base = write_model(tmp_path / "base", "llama", torch.bfloat16)
    theirs = peft_adapter(base, tmp_path / "adapter", target_modules=["q_proj", "v_proj"])
    model = outline(Source(tmp_path / "adapter"), dtype="auto")
    attach_lora(model, rank, None, ["q_proj", "up_proj"])
    load_weights(model)
    reset_lora(model)
    assert_same_logits(model.eval(), theirs)
    assert model.lora.rank == max(rank, 3)
    models.save_pretrained(nudge(model), tmp_path / "out", merge=False)
    assert_same_logits(model, peft.PeftModel.from_pretrained(reference(base), tmp_path / "out"))


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_adapter_that_was_trained_on_another_embedding_is_refused(folder_of, tmp_path):
    peft_adapter(folder_of("llama"), tmp_path, target_modules=["embed_tokens"])
    path = tmp_path / "adapter_model.safetensors"
    tensors = {n: -t if "base_layer" in n else t.clone() for n, t in load_file(path).items()}
    save_file(tensors, path)
    with pytest.raises(ValueError, match="another embedding"):
        models.from_pretrained(tmp_path)


def test_a_row_that_was_never_trained_is_found_and_learned(folder_of, tmp_path):
    assert untrained_rows(Source(folder_of("llama")), [256, 258]) == []
    path = with_config(folder_of("llama"), tmp_path / "base") / "model.safetensors"
    tensors = {name: tensor.clone() for name, tensor in load_file(path).items()}
    head = tensors["lm_head.weight"]
    head[257:] = head[257] + 1e-3 * head[:6]
    save_file(tensors, path)
    assert untrained_rows(Source(path.parent), [256, 258]) == [258]

    def final_loss(rows):
        wherry.manual_seed(0)
        model = models.add_lora(models.from_pretrained(path.parent), 4, rows=rows)
        optimizer = wherry.optim.AdamW([p for p in model.parameters() if p.requires_grad], lr=0.02)
        for _ in range(30):
            logits = model(wherry.tensor([[1, 2, 3]]))[:, -1]
            loss = wherry.nn.functional.cross_entropy(logits, wherry.tensor([258]))
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        return float(loss.detach())

    assert final_loss([258]) < 0.1 < 1 < final_loss([])
