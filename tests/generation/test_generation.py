import collections
import io
import json
import random
import shutil

import pytest
import torch
import transformers

import wherry
from wherry.cli import main
from wherry.generation import generate
from wherry.generation.pieces import StopFinder, decode_stream
from wherry.generation.sampling import Sampling
from wherry.models import from_pretrained
from wherry.tokenizer import Tokenizer

PROMPT = "What is an assignment statement?"


def opened(folder):
    return from_pretrained(folder), Tokenizer(folder)


def finished(*args, **options):
    generation = generate(*args, **options)
    return "".join(generation), generation


@pytest.mark.parametrize("name", ["gpt2", "tinyllama", "llama3", "qwen2", "qwen3"])
def test_greedy_tokens_are_those_of_transformers(model_folder, name):
    folder = model_folder(name)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    chat = [{"role": "user", "content": PROMPT}]
    inputs = (
        tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_tensors="pt")
        if tokenizer.chat_template
        else tokenizer(PROMPT, return_tensors="pt")
    )
    model = transformers.AutoModelForCausalLM.from_pretrained(folder)
    theirs = model.generate(**inputs, max_new_tokens=20, repetition_penalty=1.3)
    _, ours = finished(*opened(folder), PROMPT, max_tokens=20, repetition_penalty=1.3)
    assert ours.ids == theirs[0, inputs.input_ids.shape[1] :].tolist()
    assert ours.finish == "max_tokens"


@pytest.mark.parametrize(
    ("temperature", "top_k", "top_p"), [(1.0, 0, 1.0), (0.5, 0, 0.9), (2.0, 3, 1.0), (1.0, 4, 0.7)]
)
def test_tokens_are_drawn_with_the_probabilities_of_transformers(temperature, top_k, top_p):
    values = [0.5, 2.0, -1.0, 1.5, 0.0, 1.0]
    scores = torch.tensor([values]) / temperature
    scores = transformers.TopKLogitsWarper(top_k or 6)(None, scores)
    expected = transformers.TopPLogitsWarper(top_p)(None, scores).softmax(1)[0].tolist()

    class Evenly(random.Random):
        points = iter(range(200))

        def random(self):
            return (next(self.points) + 0.5) / 200

    sampling, logits, generator = (
        Sampling(temperature, top_k, top_p),
        wherry.tensor(values),
        Evenly(),
    )
    counts = collections.Counter(sampling.choose(logits, [], generator) for _ in range(200))
    assert [counts[i] / 200 for i in range(6)] == pytest.approx(expected, abs=1 / 200)


def test_extreme_settings_pick_the_likeliest_token_and_nan_is_refused():
    logits, generator = wherry.tensor([1.0, 300.0, 2.0]), random.Random(0)
    for sampling in (Sampling(1e-20), Sampling(1e-300), Sampling(999.0, top_p=0.0)):
        assert sampling.choose(logits, [], generator) == 1
    with pytest.raises(FloatingPointError, match="not finite"):
        Sampling().choose(wherry.tensor([1.0, float("nan")]), [], generator)


def test_settings_come_from_the_model_unless_given():
    config = {"do_sample": True, "temperature": 0.7, "top_p": 0.8, "top_k": None}
    assert Sampling.of(config, top_p=0.5, temperature=None) == Sampling(0.7, 0, 0.5)
    assert Sampling.of(config | {"do_sample": False}).temperature == 0
    assert Sampling.of({}, top_p=0.5).temperature == 1
    with pytest.raises(ValueError, match="temperature must be"):
        Sampling.of({}, temperature=-1)


def test_a_seed_repeats_and_nothing_else_changes(model_folder):
    model, tokenizer = opened(model_folder("gpt2"))
    options = {"max_tokens": 8, "temperature": 1.5}
    first = finished(model, tokenizer, PROMPT, seed=1, **options)[0]
    model.train()
    wherry.manual_seed(0)
    expected = wherry.rand(1).item()
    wherry.manual_seed(0)
    assert finished(model, tokenizer, PROMPT, seed=1, **options)[0] == first
    assert finished(model, tokenizer, PROMPT, seed=2, **options)[0] != first
    assert wherry.rand(1).item() == expected
    assert all(module.training for module in model.modules())


def test_it_streams_and_feeds_each_token_once(model_folder, monkeypatch):
    model, tokenizer = opened(model_folder("gpt2"))
    expected = finished(model, tokenizer, PROMPT, max_tokens=12)[1].ids
    monkeypatch.setattr("wherry.generation.loop._PREFILL", 3)
    fed = []

    def wrap(forward):
        return lambda tokens: (fed.append(tokens.shape[1]), forward(tokens))[1]

    generation = generate(model, tokenizer, PROMPT, max_tokens=12, wrap=wrap)
    next(generation)
    assert len(generation.ids) < 12
    assert wherry.is_grad_enabled()
    list(generation)
    assert generation.ids == expected
    assert (max(fed), sum(fed)) == (3, len(tokenizer.encode(PROMPT)) + 11)


def test_it_ends_at_a_stop_token_and_at_the_end_of_the_context(model_folder, tmp_path):
    model, tokenizer = opened(model_folder("qwen2"))
    ids = finished(model, tokenizer, PROMPT, max_tokens=6)[1].ids
    shutil.copytree(model_folder("qwen2"), tmp_path, dirs_exist_ok=True)
    (tmp_path / "generation_config.json").write_text(json.dumps({"eos_token_id": [0, ids[4]]}))
    _, stopped = finished(model, Tokenizer(tmp_path), PROMPT)
    assert (stopped.ids, stopped.finish) == (ids[: ids.index(ids[4])], "stop")

    _, full = finished(model, tokenizer, "\x01" * 253, raw=True)
    assert (len(full.ids), full.finish) == (3, "context")
    with pytest.raises(ValueError, match="the prompt has 256 tokens"):
        generate(model, tokenizer, "\x01" * 256, raw=True)


@pytest.mark.parametrize("name", ["gpt2", "tinyllama"])
def test_pieces_hold_whole_characters_and_keep_their_spaces(tokenizer_folder, name):
    tokenizer = Tokenizer(tokenizer_folder(name))
    context, ids = tokenizer.encode("the"), tokenizer.encode("the value 日本🙂 is\n é")
    pieces = list(decode_stream(tokenizer, ids[len(context) :], context))
    assert "".join(pieces) == " value 日本🙂 is\n é"
    assert "🙂" in pieces


def test_a_stop_string_is_found_across_pieces():
    finder = StopFinder(["END", "\n\n"])
    assert list(finder.cut(["aE", "Nx\n", "bE", "N", "Dc", "d"])) == ["a", "ENx", "\nb"]
    assert finder.found
    assert "".join(StopFinder(["END"]).cut(["aE", "N"])) == "aEN"


def test_the_command_answers_a_prompt_or_holds_a_chat(model_folder, capsys, monkeypatch):
    folder = model_folder("qwen2")
    model, tokenizer = opened(folder)
    chat = [{"role": "system", "content": "Be brief."}]
    for prompt in ("One?", "Two?"):
        chat.append({"role": "user", "content": prompt})
        answer = finished(model, tokenizer, chat, max_tokens=5)[0]
        chat.append({"role": "assistant", "content": answer})
    command = ["generate", "--model", str(folder), "--max-tokens", "5", "--system", "Be brief."]
    assert main([*command, "One?"]) == 0
    assert capsys.readouterr()[0] == chat[2]["content"] + "\n"
    monkeypatch.setattr("sys.stdin", io.StringIO("One?\n\nTwo?\n"))
    assert main(command) == 0
    out, err = capsys.readouterr()
    assert out == f"{chat[2]['content']}\n{chat[4]['content']}\n"
    assert "--max-tokens" in err


def test_a_system_prompt_is_not_ignored_by_a_base_model(model_folder, capsys):
    assert main(["generate", "--model", str(model_folder("gpt2")), "--system", "a", "b"]) == 1
    assert "no chat template" in capsys.readouterr().err
