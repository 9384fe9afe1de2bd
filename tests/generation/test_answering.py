"""Many prompts at once, and generation within a budget."""

import functools
import random
import re
import subprocess
import sys

import pytest
from model_folders import KINDS, nudge, write_model

import wherry
from wherry.generation import Answerer, generate
from wherry.generation.steps import Steps
from wherry.models import add_lora, from_pretrained, save_adapter
from wherry.tokenizer import Tokenizer


@pytest.fixture(scope="module")
def folder_of(tmp_path_factory):
    return functools.cache(lambda kind: write_model(tmp_path_factory.mktemp(kind), kind))


def alone(model, prompt, stop_ids, max_tokens):
    """With no cache: the whole text is run for every token."""
    ids = []
    while len(ids) < max_tokens:
        if len(prompt + ids) == model.config.context:
            return ids, "context"
        with wherry.no_grad():
            token = int(model(wherry.tensor([prompt + ids]))[0, -1].argmax())
        if token in stop_ids:
            return ids, "stop"
        ids.append(token)
    return ids, "max_tokens"


def prompts_of(count, start, longest=12):
    draw = random.Random(count)
    return [start + draw.choices(range(256), k=draw.randint(0, longest)) for _ in range(count)]


@pytest.mark.parametrize("kind", ["gpt2", "llama3", "mistral", "phi3", "gemma4", "qwen3_5", "lfm2"])
def test_answers_are_those_of_each_prompt_alone(folder_of, kind):
    model, stops = from_pretrained(folder_of(kind)), range(0, 256, 23)
    answerer = Answerer(model, batch=4)
    for prompts in (
        prompts_of(5, [*range(9)]) + prompts_of(2, [7, 7]) + [[1], [*range(100, 224)]],
        prompts_of(3, [*range(11)]),
    ):
        answers = answerer.answer(prompts, stops, 14)
        expected = [alone(model, prompt, stops, 14) for prompt in prompts]
        assert [(answer.ids, answer.finish) for answer in answers] == expected


@pytest.mark.parametrize("kind", ["llama", "lfm2"])
def test_a_shared_start_is_run_once(folder_of, monkeypatch, kind):
    fed, run = [], Steps.run
    monkeypatch.setattr(Steps, "run", lambda self, t, *a: (fed.extend(t), run(self, t, *a))[1])
    answerer, start = Answerer(from_pretrained(folder_of(kind)), batch=4), [*range(60)]
    for tail in (100, 150):
        answerer.answer([[*start, tail + i, 5] for i in range(10)], (), 3)
    assert len(fed) == len(start) + 20 * (2 + 2)


def test_answers_that_outgrow_their_room_go_on(folder_of, monkeypatch):
    monkeypatch.setattr("wherry.generation.answering._LEAST_ROOM", 2)
    model, prompts = from_pretrained(folder_of("qwen3")), prompts_of(6, [1, 2, 3], longest=3)
    answers = Answerer(model, batch=6).answer(prompts, (), 40)
    assert [answer.ids for answer in answers] == [alone(model, p, (), 40)[0] for p in prompts]


def test_the_python_of_a_step_runs_once_for_all_tokens(folder_of):
    model, calls = from_pretrained(folder_of("llama")), []
    model.model.norm.register_forward_hook(lambda *_: calls.append(1))
    generation = generate(model, Tokenizer.of_bytes(), "ab", max_tokens=30, raw=True)
    list(generation)
    assert (len(generation.ids), len(calls)) == (30, 2)


def test_a_growing_chat_is_seldom_run_again(folder_of, monkeypatch):
    fed, run = [], Steps.run
    monkeypatch.setattr(Steps, "run", lambda self, t, *a: (fed.extend(t), run(self, t, *a))[1])
    answerer, chat = Answerer(from_pretrained(folder_of("llama")), batch=1), []
    for turn in range(10):
        chat += [turn] * 8
        chat += answerer.answer([chat], (), 4)[0].ids
    assert len(chat) < len(fed) < len(chat) + 64


def test_a_quantized_model_answers_as_its_forward_does(folder_of):
    model = from_pretrained(folder_of("qwen2"), quantize="q8_0")
    prompts = prompts_of(3, [5, 6])
    answers = Answerer(model).answer(prompts, (), 6)
    assert wherry.get_float32_matmul_precision() == "highest"
    assert [answer.ids for answer in answers] == [alone(model, p, (), 6)[0] for p in prompts]


COMMAND = """
import sys, wherry
from wherry.cli import main
status = main(sys.argv[1:])
print(wherry.memory.resident_peak(), file=sys.stderr)
sys.exit(status)
"""


def run_generate(*flags):
    command = [sys.executable, "-c", COMMAND, "generate", "--max-tokens", "4", *flags, "Hello."]
    done = subprocess.run([str(word) for word in command], capture_output=True, timeout=120)
    errors = done.stderr.decode()
    return done.returncode, done.stdout, errors, int(errors.split()[-1])


def test_an_adapter_generates_in_the_least_budget_that_is_named(tmp_path, disk_path, monkeypatch):
    wide = {"hidden_size": 512, "intermediate_size": 2048, "num_hidden_layers": 4}
    monkeypatch.setitem(KINDS, "wide", ("llama", KINDS["llama"][1] | wide))
    base = write_model(disk_path / "base", "wide")
    weights = (base / "model.safetensors").stat().st_size
    model = nudge(add_lora(from_pretrained(base), 4))
    save_adapter(model, tmp_path)
    expected = "".join(generate(model, Tokenizer(base), "Hello.", max_tokens=4)) + "\n"
    least = []
    for flags in ((), ("--offload", disk_path)):
        status, _, errors, peak = run_generate("--model", tmp_path, "--memory", "30MiB", *flags)
        least.append(int(re.search(r"--memory (\d+)MiB", errors)[1]) << 20)
        assert status == 1
        assert peak < least[0] - weights
        status, text, errors, peak = run_generate(
            "--model", tmp_path, "--memory", least[-1], *flags
        )
        assert (status, text.decode()) == (0, expected), errors
        assert peak <= least[-1]
    assert least[1] < least[0] - weights / 2
