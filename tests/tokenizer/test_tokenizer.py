import datetime
import json
import random
import shutil
from pydoc_data.topics import topics

import pytest
from transformers import AutoTokenizer

from wherry.finetune.data import DataError
from wherry.tokenizer import Tokenizer
from wherry.tokenizer.stream import encode_stream

FAMILIES = ["gpt2", "llama2", "tinyllama", "llama3", "qwen2", "qwen3"]
AWKWARD = " Cafe\u0301  1234567 日本語 🙂\n\n\t x's   \n</s> y<|endoftext|>z"
CHAT = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": "Is the answer Yes?"},
    {"role": "assistant", "content": "Yes"},
    {"role": "user", "content": "And in Zürich? Yes?"},
    {"role": "assistant", "content": "Ja 🙂"},
]


def only_example(dataset, tokenizer):
    [(ids, trained)] = dataset.train
    return ids.tolist(), tokenizer.decode(ids[trained].tolist())


def with_template(folder, template):
    Tokenizer.of_bytes().save(folder)
    (folder / "chat_template.jinja").write_text(template)
    return Tokenizer(folder)


@pytest.mark.parametrize("name", FAMILIES)
def test_text_gets_the_tokens_of_transformers(tokenizer_folder, name):
    ours, theirs = (f(tokenizer_folder(name)) for f in (Tokenizer, AutoTokenizer.from_pretrained))
    for text in (AWKWARD, topics["assert"], ""):
        assert ours.encode(text) == theirs(text).input_ids
    assert (ours.bos_id, ours.eos_id) == (theirs.bos_token_id, theirs.eos_token_id)


@pytest.mark.parametrize(
    ("name", "answers"),
    [
        ("llama2", "Yes </s> Ja 🙂 </s>"),
        ("tinyllama", "Yes</s>Ja 🙂</s>"),
        ("llama3", "Yes<|eot_id|>Ja 🙂<|eot_id|>"),
        ("qwen2", "Yes<|im_end|>Ja 🙂<|im_end|>"),
        ("qwen3", "Yes<|im_end|><think></think>\n\nJa 🙂<|im_end|>"),
    ],
)
def test_chat_matches_transformers_and_trains_only_answers(tokenizer_folder, load, name, answers):
    ours, theirs = (f(tokenizer_folder(name)) for f in (Tokenizer, AutoTokenizer.from_pretrained))
    ids, trained = only_example(load("a.jsonl", json.dumps({"messages": CHAT}), ours), ours)
    assert ids == theirs.apply_chat_template(CHAT, return_dict=False)
    assert trained == answers
    if name == "llama3":
        assert ids.count(ours.bos_id) == 1


def test_reasoning_that_the_template_drops_does_not_shift_the_turns(tokenizer_folder, load):
    tokenizer = Tokenizer(tokenizer_folder("qwen3"))
    chat = [dict(m) for m in CHAT]
    chat[2]["content"], chat[4]["content"] = "<think>one</think> A", "<think>two</think> B"
    _, trained = only_example(load("a.json", json.dumps({"messages": chat}), tokenizer), tokenizer)
    assert trained == "A<|im_end|><think>two</think>\n\nB<|im_end|>"


def test_tool_calls_are_trained_and_tool_results_and_weightless_turns_are_not(
    tokenizer_folder, load
):
    folder = tokenizer_folder("qwen2")
    tools = [{"name": "<é>"}]
    chat = [
        *CHAT[:2],
        {"role": "assistant", "content": "Hm", "weight": 0},
        CHAT[3],
        {"role": "assistant", "content": "", "tool_calls": [{"x": 1.5}]},
        {"role": "tool", "content": "42"},
        CHAT[4],
    ]
    dataset = load("a.json", json.dumps({"messages": chat, "tools": tools}), Tokenizer(folder))
    ids, trained = only_example(dataset, Tokenizer(folder))
    theirs = AutoTokenizer.from_pretrained(folder)
    assert ids == theirs.apply_chat_template(chat, tools=tools, return_dict=False)
    assert trained == '<call>{"x": 1.5}</call><|im_end|>Ja 🙂<|im_end|>'


def test_a_base_model_learns_a_completion_right_after_its_prompt(tokenizer_folder, load):
    tokenizer = Tokenizer(tokenizer_folder("gpt2"))
    dataset = load("a.jsonl", '{"prompt": "The state", "completion": "ment"}', tokenizer)
    ids, trained = only_example(dataset, tokenizer)
    assert ids == [*tokenizer.encode("The state"), *tokenizer.encode("ment"), tokenizer.eos_id]
    assert trained == "ment<|endoftext|>"


def test_a_base_model_is_given_a_template_that_is_saved(tokenizer_folder, load, tmp_path):
    tokenizer = Tokenizer(tokenizer_folder("gpt2"))
    dataset = load("a.jsonl", json.dumps({"messages": CHAT}), tokenizer)
    ids, trained = only_example(dataset, tokenizer)
    assert trained == " Yes<|endoftext|> Ja 🙂<|endoftext|>"
    assert "template" in dataset.notes[0]
    tokenizer.save(tmp_path / "out")
    shutil.copy(tokenizer_folder("gpt2") / "config.json", tmp_path / "out")
    theirs = AutoTokenizer.from_pretrained(tmp_path / "out")
    assert ids == theirs.apply_chat_template(CHAT, return_dict=False)


def test_a_base_model_does_not_get_prompts_in_two_forms(tokenizer_folder, load):
    content = '{"prompt": "a", "completion": "b"}\n' + json.dumps({"messages": CHAT})
    with pytest.raises(DataError, match=r"a\.jsonl:2: the model has no chat template"):
        load("a.jsonl", content, Tokenizer(tokenizer_folder("gpt2")))


def test_a_template_that_needs_a_system_prompt_still_shows_its_stop_token(tmp_path):
    guard = "{% if messages[0].role != 'system' %}{{ raise_exception('no system') }}{% endif %}"
    tokenizer = with_template(tmp_path, guard + Tokenizer.of_bytes().template)
    assert tokenizer.turn_end == ("<|im_end|>", 258)


def test_a_template_with_no_stop_token_gets_one(load, tmp_path):
    source = (
        "{% for m in messages %}{% generation %}{{ m.content }};{% endgeneration %}{% endfor %}"
    )
    tokenizer = with_template(tmp_path, source)
    dataset = load("a.csv", "prompt,completion\nQ,A\n", tokenizer)
    assert only_example(dataset, tokenizer)[1] == "A;<|endoftext|>"
    assert "stop token" in dataset.notes[0]


def test_the_byte_tokenizer_loads_in_transformers(tmp_path):
    ours = Tokenizer.of_bytes()
    ours.save(tmp_path)
    theirs = AutoTokenizer.from_pretrained(tmp_path)
    text = "".join(map(chr, range(1, 400)))
    assert ours.encode(text) == list(text.encode()) == theirs(text).input_ids
    assert ours.render(CHAT) == theirs.apply_chat_template(CHAT, tokenize=False)
    assert (ours.vocab_size, ours.stop_ids) == (len(theirs), {256, 258})


def test_vocab_and_merges_files_serve_without_tokenizer_json(tokenizer_folder, tmp_path):
    source = Tokenizer(tokenizer_folder("gpt2"))
    source.backend.model.save(str(tmp_path))
    assert Tokenizer(tmp_path).encode(topics["if"]) == source.encode(topics["if"])


def test_the_date_in_a_template_is_the_one_given(tokenizer_folder):
    tokenizer = Tokenizer(tokenizer_folder("llama3"), today=datetime.date(2001, 2, 3))
    assert "03 Feb 2001" in tokenizer.render(CHAT)


@pytest.mark.parametrize(
    ("template", "cause"),
    [
        ("{{ raise_exception('roles must alternate') }}", "roles must alternate"),
        ("{{ messages.__class__.__mro__ }}", "unsafe"),
        ("{{ messages.append(1) }}", "unsafe"),
        (
            "{% set r = range(99999) %}{% for a in r %}{% for b in r %}{% endfor %}{% endfor %}",
            "steps",
        ),
        ("{{ 'x' * 99999999999 }}", "too large"),
        ("{{ 'x'.ljust(600000000) | length }}", "MiB of memory"),
        ("{{ 'x' | center(600000000) | length }}", "MiB of memory"),
        (
            "{% set n = namespace(s='x') %}{% for _ in range(30) %}{% set n.s = n.s ~ n.s %}"
            "{% endfor %}",
            "MiB of memory",
        ),
        ("{% for %}", "malformed"),
    ],
)
def test_a_failing_template_names_the_example_and_the_cause(load, tmp_path, template, cause):
    with pytest.raises(DataError, match=rf"a\.csv:2: .*{cause}"):
        load("a.csv", "prompt,completion\nQ,A\n", with_template(tmp_path, template))


def test_an_additional_template_serves_tools_and_is_saved(tmp_path):
    with_template(tmp_path, "plain")
    (tmp_path / "additional_chat_templates").mkdir()
    (tmp_path / "additional_chat_templates/tool_use.jinja").write_text("tools")
    Tokenizer(tmp_path).save(tmp_path / "out")
    ours, theirs = (f(tmp_path / "out") for f in (Tokenizer, AutoTokenizer.from_pretrained))
    for tools, text in ((None, "plain"), ([{"name": "tide"}], "tools")):
        assert ours.render(CHAT, tools=tools) == text
        assert theirs.apply_chat_template(CHAT, tools=tools, tokenize=False) == text


@pytest.mark.parametrize(("listed", "eos"), [({}, 258), ({"added_tokens_decoder": {}}, 256)])
def test_the_map_of_special_tokens_counts_as_in_transformers(tmp_path, listed, eos):
    Tokenizer.of_bytes().save(tmp_path)
    config = tmp_path / "tokenizer_config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | listed))
    (tmp_path / "special_tokens_map.json").write_text('{"eos_token": "<|im_end|>"}')
    assert Tokenizer(tmp_path).eos_id == AutoTokenizer.from_pretrained(tmp_path).eos_token_id == eos


def test_missing_and_damaged_tokenizer_files_are_named(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"no tokenizer\.json"):
        Tokenizer(tmp_path)
    (tmp_path / "tokenizer.json").write_text('{"model": ')
    with pytest.raises(ValueError, match=r"tokenizer\.json"):
        Tokenizer(tmp_path).encode("a")
    (tmp_path / "tokenizer_config.json").write_text("[")
    with pytest.raises(ValueError, match=r"tokenizer_config\.json is not valid JSON"):
        Tokenizer(tmp_path)


@pytest.mark.parametrize("name", ["gpt2", "llama2", "tinyllama", "llama3", "qwen2"])
def test_streaming_gives_the_tokens_of_one_pass(tokenizer_folder, name):
    tokenizer = Tokenizer(tokenizer_folder(name))
    rng = random.Random(0)
    parts = [*AWKWARD, "</s>", "<|endoftext|>", " the", "345", "\n" * 9, " " * 40, "a" * 90]
    runs = ["a" * 5000, "x" + " " * 5000 + "y", "6789345" * 700, "🙂" * 2000, "\n" * 3000]
    for text in (topics["class"], "".join(rng.choices(parts, k=1500)), *runs, ""):
        pieces = [text[i : i + 777] for i in range(0, len(text), 777)]
        parts_of_ids = list(encode_stream(tokenizer.backend, pieces, window=600))
        assert [i for ids in parts_of_ids for i in ids] == tokenizer.encode(text, start=False)
        assert len(parts_of_ids) > len(text) // 1500
