import json
import random
import subprocess
import sys

import pytest

import wherry
from wherry._io.tensor_file import Outgoing, write_tensors
from wherry.finetune import Job, Listener
from wherry.models.families import FAMILIES, read_config
from wherry.tokenizer import Tokenizer


class Recorder(Listener):
    def __init__(self, after_step=None):
        self.notes, self.steps, self.after_step = [], [], after_step

    def note(self, text):
        self.notes.append(text)

    def step(self, step):
        self.steps.append(step)
        if self.after_step:
            self.after_step(step.step)

    @property
    def losses(self):
        return [step.loss for step in self.steps]


@pytest.fixture(autouse=True)
def _restore_threads():
    threads = wherry.get_num_threads()
    yield
    wherry.set_num_threads(threads)


@pytest.fixture(scope="session")
def text(tmp_path_factory):
    generator = random.Random(0)
    words = ["oar", "keel", "tide", "wherry", "ferry", "river"]
    path = tmp_path_factory.mktemp("data") / "words.txt"
    path.write_text(" ".join(generator.choice(words) for _ in range(600)))
    return path


@pytest.fixture(scope="session")
def chats(tmp_path_factory):
    path = tmp_path_factory.mktemp("data") / "chats.jsonl"
    rows = ({"prompt": f"{n}?", "completion": "ab" * (1 + n % 11)} for n in range(26))
    path.write_text("\n".join(map(json.dumps, rows)))
    return path


@pytest.fixture(scope="session")
def large_model(tmp_path_factory):
    """A Llama of 7M parameters: 81 MiB with AdamW's state."""
    folder = tmp_path_factory.mktemp("large")
    settings = {
        "model_type": "llama",
        "vocab_size": 8192,
        "hidden_size": 256,
        "intermediate_size": 1024,
        "num_hidden_layers": 3,
        "num_attention_heads": 4,
    }
    (folder / "config.json").write_text(json.dumps(settings))
    Tokenizer.of_bytes().save(folder)
    wherry.manual_seed(0)
    shapes = FAMILIES["llama"].build(read_config(folder), wherry.float32).named_parameters()
    values = {name: wherry.randn(p.shape) * 0.02 + (p.ndim == 1) for name, p in shapes}
    write_tensors(
        folder / "model.safetensors",
        {n: Outgoing.of(v, wherry.bfloat16) for n, v in values.items()},
    )
    return folder


@pytest.fixture
def train(text, tmp_path):
    """Runs a small job in this process. Returns a Recorder that also has the `result`."""

    def run(out="out", after_step=None, **options):
        defaults = {"model": "tiny", "data": text, "steps": 6, "batch": 4, "length": 32}
        recorder = Recorder(after_step)
        recorder.result = Job(out=tmp_path / out, **defaults | options).run(recorder)
        return recorder

    return run


@pytest.fixture
def start():
    """Starts the command in a process of its own."""
    started = []

    def run(*arguments):
        command = [sys.executable, "-m", "wherry", *map(str, arguments)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        started.append(subprocess.Popen(command, text=True, **pipes))
        return started[-1]

    yield run
    for process in started:
        process.kill()
        process.communicate()
