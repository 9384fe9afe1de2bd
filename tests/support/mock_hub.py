"""A stand-in for the hub on the loopback interface."""

import contextlib
import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

COMMIT = "a" * 40


class Hub(BaseHTTPRequestHandler):
    def do_GET(self):
        path = self.path.partition("?")[0].strip("/")
        is_api = path.startswith("api/")
        for prefix in ("api/", "models/", "datasets/"):
            path = path.removeprefix(prefix)
        user, name, *rest = path.split("/")
        folder = self.server.models.get(name, self.server.folder)
        if folder is None:
            code = "GatedRepo" if name == "gated" else "RepoNotFound"
            return self.reply(401, b"", {"X-Error-Code": code})
        file = "api" if is_api else "/".join(rest[2:])
        failures = self.server.failures
        if status := next(failures.get((self.command, file), failures.get(file, iter(()))), None):
            return self.reply(status, b"", {"Retry-After": 0})
        if is_api:
            sizes = {
                str(f.relative_to(folder)): f.stat().st_size
                for f in folder.rglob("*")
                if f.is_file()
            }
            files = [
                {"type": "file", "path": f, "rfilename": f, "oid": COMMIT, "size": size}
                for f, size in sizes.items()
            ]
            info = {"id": f"{user}/{name}", "sha": COMMIT, "siblings": files}
            return self.reply(200, json.dumps(files if "tree" in rest else info).encode(), {})
        if not (folder / file).exists():
            return self.reply(404, b"", {"X-Error-Code": "EntryNotFound"})
        data = (folder / file).read_bytes()
        headers = {"X-Repo-Commit": COMMIT, "ETag": hashlib.sha256(data).hexdigest()}
        if span := self.headers["range"]:
            first, last = span.removeprefix("bytes=").split("-")
            return self.reply(206, data[int(first) : int(last or len(data)) + 1], headers)
        if self.command == "GET":
            self.server.downloaded.append(file)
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


@contextlib.contextmanager
def running(home, folder=None, failures=None):
    """A server with `.models` (folders by the name after the slash, else `folder`), `.downloaded`
    and `.environment`. `.failures` maps a file, "api" or (method, file) to the statuses it gets
    first."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.models, server.downloaded = {}, []
        server.folder, server.failures = folder, failures or {}
        server.environment = {
            "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
            "HF_HOME": str(home),
            "HF_HUB_CACHE": str(home / "hub"),
            "HF_HUB_OFFLINE": "0",
            "HF_TOKEN": "",
            "no_proxy": "127.0.0.1",
        }
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


@contextlib.contextmanager
def serving(folder, failures=None):
    """Gives the environment in which `folder` is on the hub, under every name."""
    with running(folder.with_name("home"), folder, failures) as server:
        yield server.environment


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """A running hub, which this process and its children use."""
    with running(tmp_path / "home") as server:
        for name, value in server.environment.items():
            monkeypatch.setenv(name, value)
        yield server
