"""Runs docs/guide.md as written, with the model `tiny` in place of the one it downloads."""

import csv
import http.client
import io
import json
import os
import re
import shlex
import shutil
import socket
import subprocess
import time
from pathlib import Path

import pytest

from wherry.cli import main
from wherry.tokenizer import Tokenizer

GUIDE = (Path(__file__).parents[2] / "docs" / "guide.md").read_text()
GUIDE = re.sub(r"(?m)^model: \S+", "model: tiny", GUIDE)
# An untrained model needs longer than a pretrained one to learn the answers.
GUIDE = GUIDE.replace("lora: 16\ntime: 5m", "epochs: 150\nbatch: 6\nlr: 5e-3\nheld-out: 0")
GUIDE = GUIDE.replace(
    "classify --data", "classify --model tiny --epochs 60 --held-out 0 --lr 2e-3 --data"
)
BLOCKS = re.findall(r"```(\w+)\n(.*?)```", GUIDE, re.DOTALL)
COMMANDS = [
    shlex.split(line) for kind, text in BLOCKS if kind == "sh" for line in text.splitlines()
]
ANSWER = "lost_card"
ONE_TOKEN = {"options": {"num_predict": 1}}


def commands(program):
    if program != "wherry" and not shutil.which(program):
        pytest.skip(f"needs {program}")
    return [command for command in COMMANDS if command[0] == program]


def write_files(folder):
    for name, kind in (("train.csv", "csv"), ("test.csv", "csv"), ("chat.yaml", "yaml")):
        (folder / name).write_text(dict(BLOCKS)[kind])


def output(command, folder, **options):
    options |= {"cwd": folder, "stdin": subprocess.DEVNULL, "text": True, "timeout": 60}
    return subprocess.check_output(command, **options)


@pytest.fixture(scope="module")
def followed(tmp_path_factory):
    """The folder after the guide's wherry commands, and what each printed."""
    folder, printed = tmp_path_factory.mktemp("guide"), []
    write_files(folder)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        for command in commands("wherry"):
            patch.setattr("sys.stdout", out := io.TextIOWrapper(io.BytesIO(), "utf-8"))
            assert main(command[1:]) == 0, command
            printed.append(out.buffer.getvalue().decode())
    return folder, printed


def test_the_classifier_learns_the_intents(followed):
    assert re.search(r"accuracy +100.0%", followed[1][1])
    with (followed[0] / "routed.csv").open() as file:
        pairs = [(row["prediction"], row["category"]) for row in csv.DictReader(file)]
    assert len(pairs) == 6
    assert all(found == wanted for found, wanted in pairs)


def test_the_chat_model_learns_the_answer_and_stops(followed):
    plan, _, scores, answer, _ = followed[1][3:]
    assert {command[0] for command in COMMANDS} == {"wherry", "llama-cli", "ollama"}
    assert "[[card_arrival<|im_end|>]]" in plan
    assert re.search(r"exact match.* 100.0%", scores)
    assert answer == ANSWER + "\n"


def test_llama_cpp_gives_the_answer_and_stops(followed):
    [command] = commands("llama-cli")
    assert re.search(re.escape(ANSWER) + r"\s*\[ Prompt", output(command, followed[0]))


def test_ollama_gives_the_answer_and_writes_chats_as_the_template_does(followed, tmp_path):
    create, run = commands("ollama")
    tokenizer = Tokenizer(followed[0] / "chat")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    env = os.environ | {"OLLAMA_HOST": address, "HOME": tmp_path, "OLLAMA_MODELS": tmp_path}
    with subprocess.Popen(["ollama", "serve"], env=env) as server:
        try:
            while server.poll() is None and subprocess.call(["ollama", "list"], env=env):
                time.sleep(0.2)
            output(create, followed[0], env=env)
            assert output(run, followed[0], env=env).strip() == ANSWER
            turns = ("system", "user", "assistant", "user")
            for chat in ([{"role": r, "content": r} for r in turns[first:]] for first in (0, 1)):
                body = {"model": "router", "messages": chat, "stream": False}
                connection = http.client.HTTPConnection(address, timeout=60)
                connection.request("POST", "/api/chat", json.dumps(body | ONE_TOKEN))
                expected = tokenizer.encode(tokenizer.render(chat, prompt=True))
                assert json.load(connection.getresponse())["prompt_eval_count"] == len(expected)
        finally:
            server.terminate()


def test_the_python_version_trains_scores_and_exports(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    write_files(tmp_path)
    exec(dict(BLOCKS)["python"], {})
    assert capsys.readouterr().out == "1.0\n"
    assert Path("chat.gguf").read_bytes().startswith(b"GGUF")
