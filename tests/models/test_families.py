"""Every family against transformers, and LoRA against PEFT."""

import json

import numpy as np
import peft
import pytest
import torch
from model_folders import (
    FAMILIES,
    KINDS,
    assert_same_gradients,
    assert_same_logits,
    reference,
    token_ids,
    tree_of,
    write_model,
)
from safetensors.torch import load_file

import wherry
from wherry import models

LINEAR_LAYERS = ["q_proj", "k_proj", "v_proj", "o_proj", "gate_proj", "up_proj", "down_proj"]


def loss_of(framework, logits_of, ids):
    ids = framework.from_numpy(ids)
    logits = logits_of(ids[:, :-1]).flatten(0, 1)
    return framework.nn.functional.cross_entropy(logits, ids[:, 1:].flatten())


def train(framework, model, logits_of, steps=20):
    parameters = [p for p in model.parameters() if p.requires_grad]
    optimizer = framework.optim.AdamW(parameters, lr=3e-3)

    def step(ids):
        loss = loss_of(framework, logits_of, ids)
        loss.backward()
        framework.nn.utils.clip_grad_norm_(parameters, 1.0)
        optimizer.step()
        optimizer.zero_grad()
        return loss.detach()

    if framework is wherry:
        step = wherry.to_static(step)
    return [float(step(token_ids(length=17, seed=index % 2))) for index in range(steps)]


@pytest.mark.parametrize("kind", KINDS)
def test_logits_and_gradients_match_transformers(folder_of, kind):
    ours, theirs = models.from_pretrained(folder_of(kind)), reference(folder_of(kind))
    if not ours.config.multimodal:
        assert set(ours.state_dict()) == set(theirs.state_dict())
    assert_same_logits(ours, theirs)
    loss_of(wherry, ours, token_ids()).backward()
    loss_of(torch, lambda ids: theirs(ids).logits, token_ids()).backward()
    assert_same_gradients(ours, theirs, 1e-4 if kind == "gemma4" else 2e-5)


@pytest.mark.parametrize("kind", KINDS)
def test_tree_gives_the_losses_and_gradients_of_separate_rows(folder_of, kind):
    ours, theirs = models.from_pretrained(folder_of(kind)), reference(folder_of(kind))
    a, b, c = token_ids(3, 30).tolist()
    # The last is long, in LongRoPE's sense, and the others are not.
    examples = [a[:20], a[:12] + b[:9], a[:12] + b[:4] + c[:3], a[:5], b[:2], c]
    tree, places = tree_of(examples, ours.shares_prefixes)
    assert len(tree.tokens) < sum(map(len, examples))
    pairs = sorted(
        (path[i], example[i + 1])
        for example, path in zip(examples, places, strict=True)
        for i in range(len(example) // 3, len(example) - 1)
    )
    index, targets = (wherry.tensor(part) for part in zip(*pairs, strict=True))

    def step(tree, index, targets):
        loss = wherry.nn.functional.cross_entropy(ours.head(ours.hidden_at(tree, index)), targets)
        loss.backward()
        return loss.detach()

    loss = wherry.to_static(step)(tree, index, targets)
    expected = 0
    for example in map(torch.tensor, examples):
        first = len(example) // 3
        logits = theirs(example[None]).logits[0, first:-1]
        expected += torch.nn.functional.cross_entropy(logits, example[first + 1 :], reduction="sum")
    (expected / len(pairs)).backward()
    assert float(loss) == pytest.approx(expected.item() / len(pairs), rel=1e-5)
    assert_same_gradients(ours, theirs, 1e-4 if kind == "gemma4" else 2e-5)


def test_no_work_is_done_for_what_cannot_change_an_adapter(folder_of):
    tree, _ = tree_of(token_ids(4, 30).tolist())

    def plan(targets, index):
        model = models.add_lora(models.from_pretrained(folder_of("llama")), 2, targets=targets)
        step = wherry.to_static(lambda: model.hidden_at(tree, index).sum().backward())
        return step.plan()

    everywhere, few = wherry.arange(120), wherry.arange(3)
    # Of two layers, the second keeps little more than its keys and values.
    assert plan(None, few).flops < 0.65 * plan(None, everywhere).flops
    assert plan(None, few).flops < plan(["embed_tokens", *LINEAR_LAYERS], few).flops * 0.97


@pytest.mark.parametrize("kind", FAMILIES)
def test_twenty_steps_match_transformers(folder_of, kind):
    ours, theirs = models.from_pretrained(folder_of(kind)), reference(folder_of(kind))
    expected = train(torch, theirs, lambda ids: theirs(ids).logits)
    assert expected[-1] < expected[0] - 1
    assert train(wherry, ours, ours) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("kind", FAMILIES)
def test_twenty_lora_steps_on_bfloat16_weights_match_peft(tmp_path, kind):
    folder = write_model(tmp_path / "base", kind, torch.bfloat16)
    settings = peft.LoraConfig(
        r=4, lora_alpha=12, target_modules="all-linear", fan_in_fan_out=kind == "gpt2"
    )
    theirs = peft.get_peft_model(reference(folder), settings).eval()
    theirs.save_pretrained(tmp_path / "adapter")
    ours = models.load_adapter(models.from_pretrained(folder, dtype="auto"), tmp_path / "adapter")
    assert ours.lm_head.weight.dtype == wherry.bfloat16
    expected = train(torch, theirs, lambda ids: theirs(ids).logits)
    assert expected[-1] < expected[0] - 0.3
    assert train(wherry, ours, ours) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(
    ("kind", "targets"), [("gpt2", None), ("llama", ["q_proj", "mlp.up_proj"])]
)
def test_merged_model_and_adapter_give_the_trained_logits(folder_of, tmp_path, kind, targets):
    model = models.add_lora(models.from_pretrained(folder_of(kind)), 4, targets=targets)
    assert_same_logits(model, reference(folder_of(kind)))
    train(wherry, model, model, steps=3)
    with pytest.raises(AssertionError):
        assert_same_logits(model, reference(folder_of(kind)), 1e-2)
    models.save_pretrained(model, tmp_path)
    assert_same_logits(model, reference(tmp_path))
    adapted = peft.PeftModel.from_pretrained(reference(folder_of(kind)), tmp_path / "adapter")
    assert_same_logits(model, adapted)


def test_unknown_lora_target_lists_the_layers(folder_of):
    model = models.from_pretrained(folder_of("gpt2"))
    with pytest.raises(ValueError, match="no linear layer 'q_proj'; it has c_attn, c_proj, c_fc"):
        models.add_lora(model, 4, targets=["q_proj"])
    assert all(parameter.requires_grad for parameter in model.parameters())


def test_other_kinds_of_adapter_are_refused(folder_of, tmp_path):
    models.save_adapter(models.add_lora(models.from_pretrained(folder_of("llama")), 2), tmp_path)
    with pytest.raises(ValueError, match="no linear layer"):
        models.load_adapter(models.from_pretrained(folder_of("gpt2")), tmp_path)
    path = tmp_path / "adapter_config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"use_dora": True}))
    with pytest.raises(models.UnsupportedModelError, match="use_dora"):
        models.load_adapter(models.from_pretrained(folder_of("llama")), tmp_path)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_sharded_16_bit_checkpoint_loads_and_is_saved_bit_for_bit(tmp_path, dtype):
    folder = write_model(tmp_path / "source", "llama", dtype, max_shard_size="20KB")
    shards = sorted(folder.glob("*.safetensors"))
    assert len(shards) > 2
    model = models.from_pretrained(folder)
    assert_same_logits(model, reference(folder))
    models.save_pretrained(model, tmp_path / "out")
    expected = {name: tensor for shard in shards for name, tensor in load_file(shard).items()}
    torch.testing.assert_close(
        load_file(tmp_path / "out/model.safetensors"), expected, rtol=0, atol=0
    )
    for name in ("tokenizer.json", "generation_config.json", "config.json"):
        saved, source = (json.loads((f / name).read_text()) for f in (tmp_path / "out", folder))
        assert saved == source


@pytest.mark.parametrize("kind", ["gpt2", "qwen3", "phi3", "gemma3", "gemma4", "qwen3_5", "lfm2"])
def test_cache_gives_the_logits_of_one_pass(folder_of, kind):
    model = models.from_pretrained(folder_of(kind))
    ids = wherry.from_numpy(token_ids(length=90))
    cache = models.KVCache()
    with wherry.no_grad():
        for first, end in [(0, 7), (7, 8), (8, 20), (20, 24), (24, 25), (25, 89), (89, 90)]:
            piece, whole = model(ids[:, first:end], cache), model(ids[:, :end])
            np.testing.assert_allclose(piece.numpy(), whole[:, first:].numpy(), atol=1e-4)


def test_dropout_is_the_checkpoints_and_only_in_training(folder_of):
    ids = wherry.from_numpy(token_ids())

    def varies(model):
        return not wherry.equal(model(ids), model(ids))

    assert not varies(models.from_pretrained(folder_of("gpt2")))
    assert varies(models.from_pretrained(folder_of("gpt2")).train())
    assert not varies(models.from_pretrained(folder_of("gpt2"), dropout=0).train())
    assert varies(models.from_pretrained(folder_of("llama"), dropout=0.5).train())


def test_bad_tokens_are_refused(folder_of):
    model = models.from_pretrained(folder_of("gpt2"))
    with pytest.raises(IndexError, match="129 tokens are more than the model's 128 positions"):
        model(wherry.zeros(1, 129, dtype=wherry.int64))
    with pytest.raises(IndexError, match="263"):
        model(wherry.tensor([[1, 263]]))
    with pytest.raises(ValueError, match=r"\[batch, length\]"):
        model(wherry.tensor([1, 2]))
