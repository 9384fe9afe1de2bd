"""Servers of Ollama and llama.cpp for one study: on the loopback address, with an empty store."""

import contextlib
import json
import os
import socket
import subprocess
import tempfile
import time
import urllib.request
from pathlib import Path

_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def ask(host, path, request=None):
    data = None if request is None else json.dumps(request).encode()
    with _DIRECT.open(f"http://{host}/{path}", data, timeout=300) as reply:
        return json.load(reply)


def _free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextlib.contextmanager
def _serving(command, host, path, environment=None):
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(map(str, command), env=environment, **quiet) as server:
        try:
            while server.poll() is None:
                with contextlib.suppress(OSError):
                    ask(host, path)
                    break
                time.sleep(0.2)
            else:
                raise RuntimeError(f"{command[0]} ended with status {server.returncode}")
            yield host
        finally:
            server.terminate()


def llama_server(*flags):
    """Gives the server's host and port."""
    port = _free_port()
    command = ["llama-server", "--host", "127.0.0.1", "--port", port, "--parallel", 1, *flags]
    return _serving(command, f"127.0.0.1:{port}", "health")


@contextlib.contextmanager
def ollama_server(modelfile):
    """Gives the host and port of a server that has this Modelfile as "model"."""
    host = f"127.0.0.1:{_free_port()}"
    with tempfile.TemporaryDirectory(dir=Path(modelfile).parent) as home:
        own = {"HOME": home, "OLLAMA_MODELS": home, "OLLAMA_HOST": host, "OLLAMA_NO_CLOUD": "1"}
        environment = {**os.environ, **own, "no_proxy": "127.0.0.1"}
        with _serving(["ollama", "serve"], host, "api/version", environment):
            create = ["ollama", "create", "model", "-f", modelfile]
            subprocess.run(create, env=environment, check=True, capture_output=True)
            yield host
