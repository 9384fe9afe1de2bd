"""Downloads, against a stand-in for the hub on the loopback interface."""

import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from model_folders import assert_same_logits, reference, with_config

from wherry import models
from wherry.models.loading import load_weights, outline
from wherry.models.source import Source

COMMIT = "a" * 40


class Hub(BaseHTTPRequestHandler):
    def do_GET(self):
        parts = self.path.partition("?")[0].removeprefix("/api/models").strip("/").split("/")
        folder = self.server.models.get(parts[1])
        if folder is None:
            code = "GatedRepo" if parts[1] == "gated" else "RepoNotFound"
            return self.reply(401, b"", {"X-Error-Code": code})
        if self.path.startswith("/api/"):
            files = [
                {
                    "type": "file",
                    "path": f.name,
                    "rfilename": f.name,
                    "oid": COMMIT,
                    "size": f.stat().st_size,
                }
                for f in folder.iterdir()
            ]
            info = {"id": "/".join(parts[:2]), "sha": COMMIT, "siblings": files}
            return self.reply(200, json.dumps(files if "tree" in parts else info).encode(), {})
        if not (folder / parts[-1]).exists():
            return self.reply(404, b"", {"X-Error-Code": "EntryNotFound"})
        data = (folder / parts[-1]).read_bytes()
        headers = {"X-Repo-Commit": COMMIT, "ETag": hashlib.sha256(data).hexdigest()}
        if span := self.headers["range"]:
            first, last = map(int, span.removeprefix("bytes=").split("-"))
            return self.reply(206, data[first : last + 1], headers)
        if self.command == "GET":
            self.server.downloaded.append(parts[-1])
        return self.reply(200, data, headers)

    do_HEAD = do_GET

    def reply(self, status, body, headers):
        self.send_response(status)
        for key, value in {**headers, "Content-Length": len(body)}.items():
            self.send_header(key, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.models, server.downloaded = {}, []
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("HF_HOME", str(tmp_path / "home"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        for name in ("HF_HUB_CACHE", "HF_HUB_OFFLINE", "HF_TOKEN"):
            monkeypatch.delenv(name, raising=False)
        yield server
        server.shutdown()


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
