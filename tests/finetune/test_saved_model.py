"""The saved model is the one that was measured. transformers is the reference."""

import json

import pytest
from support.folders import (
    BOS,
    END,
    END_OF_TEXT,
    PAIRS,
    START,
    chats,
    edited_weights,
    load,
    make_llama,
    reference_loss,
    stops,
    turn,
    write_jsonl,
)


@pytest.fixture
def tune(train, tmp_path):
    data = write_jsonl(tmp_path / "chats.jsonl", chats())
    job = {"data": data, "eval_data": data, "batch": 8, "length": None, "precision": "fp32"}
    return lambda model, out="out", **options: train(out, model=model, **job | options)


@pytest.mark.parametrize("options", [{"lr": 2e-5}, {"lr": 1e-4, "lora": 4}], ids=["full", "lora"])
@pytest.mark.parametrize("dtype", ["auto", "bfloat16"])
def test_the_reported_loss_is_that_of_the_saved_weights(tune, tmp_path, options, dtype):
    base = make_llama(tmp_path / "base", dtype="bfloat16")
    result = tune(base, steps=10, save_dtype=dtype, **options).result
    gain = result.eval_loss_before - result.eval_loss_after
    assert gain > 0.01
    assert reference_loss(*load(result.out)) == pytest.approx(
        result.eval_loss_after, abs=gain / 100
    )
    sizes = [(folder / "model.safetensors").stat().st_size for folder in (base, tmp_path / "out")]
    assert (sizes[1] < 1.05 * sizes[0]) == (dtype == "bfloat16")


def test_the_trained_stop_token_is_in_the_generation_config(tune, tmp_path):
    model, tokenizer = load(tune(make_llama(tmp_path / "base", eos=END_OF_TEXT)).result.out)
    assert END in tokenizer.decode(model.generation_config.eos_token_id)


def test_lora_learns_a_stop_token_that_pretraining_never_saw(tune, tmp_path):
    base, job = make_llama(tmp_path / "base"), {"lora": 8, "lr": 0.01}
    assert tune(base, "control", steps=1, **job).notes == []
    with edited_weights(base) as weights:
        weights["lm_head.weight"][load(base)[1].convert_tokens_to_ids([BOS, START, END])] = 0
    assert END in tune(base, steps=50, save_every=50, **job).notes[0]
    assert stops(*load(tune(base, steps=100, resume=True, **job).result.out))


def test_a_shared_system_prompt_becomes_the_default(tune, tmp_path):
    _, tokenizer = load(tune(make_llama(tmp_path / "base"), steps=1, system="Be brief.").result.out)
    chat = [turn("user", PAIRS[0][0])]
    assert "system\nBe brief." in tokenizer.apply_chat_template(chat, tokenize=False)
    chat.insert(0, turn("system", "Be kind."))
    assert "brief" not in tokenizer.apply_chat_template(chat, tokenize=False)


@pytest.mark.parametrize(
    "options", [{"no_merge": True}, {"quantize": "q8_0"}], ids=lambda o: min(o)
)
def test_an_adapter_alone_names_its_base_and_is_a_model(tune, tmp_path, options):
    base = make_llama(tmp_path / "base")
    first = tune(base, lora=4, lr=0.01, **options).result
    assert not list((tmp_path / "out").glob("model*"))
    settings = json.loads((tmp_path / "out/adapter_config.json").read_text())
    assert settings["base_model_name_or_path"] == str(base)
    again = tune(first.out, "again", steps=0, lora=4).result
    assert again.eval_loss_before == pytest.approx(first.eval_loss_after, abs=1e-4)


@pytest.mark.parametrize("option", [{"no_merge": True}, {"quantize": "q4_0"}], ids=lambda o: min(o))
def test_what_keeps_the_base_frozen_needs_lora(tune, option):
    with pytest.raises(ValueError, match="needs --lora"):
        tune("tiny", **option)
