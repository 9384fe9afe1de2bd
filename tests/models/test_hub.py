"""Downloads, against a stand-in for the hub on the loopback interface."""

import itertools
import json

import pytest
from model_folders import assert_same_logits, reference, with_config
from support.mock_hub import COMMIT, hub  # noqa: F401

from wherry import models
from wherry.models.loading import load_weights, outline
from wherry.models.source import Source

# ruff: noqa: F811


def test_weights_download_last_and_then_work_offline(hub, folder_of, tmp_path, monkeypatch):
    hub.models["small"] = folder = with_config(folder_of("llama"), tmp_path / "m")
    (folder / "pytorch_model.bin").write_text("a pickle")
    (folder / "modeling.py").write_text("code")
    source = Source("someone/small")
    model = outline(source)
    assert source.download_bytes == sum(4 * p.numel() for p in model.parameters())
    assert "tokenizer.json" in hub.downloaded
    assert all(name.endswith((".json", ".jinja")) for name in hub.downloaded)
    load_weights(model)
    assert_same_logits(model, reference(folder_of("llama")))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    assert models.resolve("someone/small") == source.folder


def test_gated_model_says_how_to_log_in(hub):
    with pytest.raises(PermissionError, match="gated.*hf auth login"):
        models.from_pretrained("someone/gated")


def test_unknown_model_and_no_network(hub, monkeypatch):
    with pytest.raises(FileNotFoundError, match="no such model"):
        models.from_pretrained("someone/absent")
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    with pytest.raises(ConnectionError, match="cannot reach.*tiny"):
        models.from_pretrained("someone/absent")


def test_a_file_that_fails_to_arrive_is_an_error_then_and_offline(
    hub, folder_of, tmp_path, monkeypatch
):
    hub.models["small"] = folder = with_config(folder_of("llama"), tmp_path / "m")
    (folder / "chat_template.jinja").write_text("{{ messages }}")
    hub.failures["chat_template.jinja"] = itertools.repeat(403)
    with pytest.raises(OSError, match="cannot download chat_template.jinja of someone/small.*403"):
        Source("someone/small")
    # Another tool may have made the cache look whole.
    main = tmp_path / "home/hub/models--someone--small/refs/main"
    main.parent.mkdir(exist_ok=True)
    main.write_text(COMMIT)
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    with pytest.raises(ConnectionError, match="chat_template.jinja of someone/small is not in"):
        Source("someone/small")


def test_a_busy_hub_is_asked_again_and_one_file_wins_over_a_stale_index(hub, folder_of, tmp_path):
    hub.models["small"] = folder = with_config(folder_of("llama"), tmp_path / "m")
    model = reference(folder)
    model.save_pretrained(folder)
    for shard in folder.glob("model-*"):
        shard.unlink()
    stale = {"weight_map": dict.fromkeys(model.state_dict(), "model-00001-of-00002.safetensors")}
    (folder / "model.safetensors.index.json").write_text(json.dumps(stale))
    hub.failures = {
        "api": iter([503, 429]),
        ("GET", "config.json"): iter([502]),
        ("GET", "model.safetensors"): iter([429, None, 500]),
    }
    assert_same_logits(models.from_pretrained("someone/small"), model)
    assert not any(next(statuses, None) for statuses in hub.failures.values())


@pytest.mark.slow
@pytest.mark.network
@pytest.mark.parametrize(
    "name",
    ["distilbert/distilgpt2", "openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"],
)
def test_released_models_match_transformers(name):
    try:
        folder = models.resolve(name)
    except OSError as error:
        pytest.skip(str(error))
    assert_same_logits(models.from_pretrained(name), reference(folder), 1e-3)
