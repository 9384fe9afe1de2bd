"""A record trains as its author meant it, or a note or an error says why not."""

import json

import pyarrow
import pyarrow.parquet
import pytest
from support.folders import BOS, END, START, chatml, make_tokenizer, turn

from wherry.finetune.data import DataError
from wherry.tokenizer import Tokenizer

ASK, SAY = turn("user", "When is high tide?"), turn("assistant", "At noon.")
RESULT, POOR = turn("tool", '{"at": "12:05"}'), turn("assistant", "Go away.")
ROW = {"prompt": ASK["content"], "completion": SAY["content"]}
PORT = {"port": "Leith"}


def schema(name, parameter):
    parameters = {"type": "object", "properties": {parameter: {"type": "string"}}}
    return {"type": "function", "function": {"name": name, "parameters": parameters}}


def calling(arguments, name="tide"):
    call = {"type": "function", "function": {"name": name, "arguments": arguments}}
    return turn("assistant", "", tool_calls=[call])


def chat(*messages, **more):
    return {"messages": list(messages), **more}


TIDE = schema("tide", "port")
CALLED = chat(ASK, calling(PORT), RESULT, SAY, tools=[TIDE])
UNLEARNED = chat(ASK, POOR | {"weight": 0}, ASK, SAY)
THOUGHT = chat(ASK, SAY | {"reasoning_content": "See the chart."})
FLAT_CALL = {"name": "tide", "arguments": PORT}
SAME = {
    "arguments as a string": (
        chat(ASK, calling('{"port":"Leith"}'), RESULT, SAY, tools=[TIDE]),
        CALLED,
    ),
    "calls and tools as strings": (
        chat(
            ASK,
            turn("assistant", None, tool_calls=json.dumps([FLAT_CALL])),
            turn("tool", {"at": "12:05"}),
            SAY,
            tools=[json.dumps(TIDE)],
        ),
        CALLED,
    ),
    "function_call": (
        chat(
            ASK,
            {"role": "assistant", "function_call": FLAT_CALL | {"arguments": json.dumps(PORT)}},
            RESULT | {"role": "function"},
            SAY,
            functions=[TIDE["function"]],
        ),
        CALLED,
    ),
    "ShareGPT's roles": (
        {
            "conversations": [
                {"from": "human", "value": ASK["content"]},
                {"from": "function_call", "value": json.dumps(FLAT_CALL)},
                {"from": "observation", "value": RESULT["content"]},
                {"from": "gpt", "value": SAY["content"]},
            ],
            "tools": json.dumps([TIDE["function"]]),
        },
        CALLED,
    ),
    "calls in parts": (
        chat(
            ASK,
            turn("assistant", [{"type": "tool_use", "name": "tide", "input": PORT}]),
            turn("user", [{"type": "tool_result", "content": RESULT["content"]}]),
            SAY,
            tools=[TIDE],
        ),
        CALLED,
    ),
    "tools beside a prompt": (
        {"prompt": [ASK], "completion": CALLED["messages"][1:], "tools": [TIDE]},
        CALLED,
    ),
    "thinking": (chat(ASK, SAY | {"thinking": "See the chart."}), THOUGHT),
    "reasoning in parts": (
        chat(
            turn("user", [{"type": "text", "value": "When is "}, "high tide?"]),
            turn(
                "assistant",
                [
                    {"type": "thinking", "thinking": "See the chart."},
                    {"type": "output_text", "text": "At noon."},
                ],
            ),
        ),
        THOUGHT,
    ),
    "answers in a prompt": ({"prompt": [ASK, POOR, ASK], "completion": [SAY]}, UNLEARNED),
    "loss_weight": (chat(ASK, POOR | {"loss_weight": 0.0}, ASK, SAY), UNLEARNED),
    "loss": (chat(ASK, POOR | {"loss": False}, ASK, SAY | {"loss": True}), UNLEARNED),
    "training": (chat(ASK, POOR | {"training": "false"}, ASK, SAY), UNLEARNED),
    "the prompt again": (ROW | {"completion": [ASK, SAY]}, ROW),
    "a stop token": (ROW | {"completion": f"At noon.{END}\n"}, ROW),
    "BOS in a prompt": (ROW | {"prompt": BOS + ROW["prompt"]}, ROW),
    "BOS in a text": ({"text": BOS + "Noon."}, {"text": "Noon."}),
    "an object": (ROW | {"completion": {"é": [1]}}, ROW | {"completion": '{"é": [1]}'}),
    "a list": (
        ROW | {"completion": [{"role": "cook"}]},
        ROW | {"completion": '[{"role": "cook"}]'},
    ),
    "SQuAD": ({"question": ROW["prompt"], "answers": {"text": ["At noon.", "Noon"]}}, ROW),
    "SQuAD as pandas prints it": ({"question": ROW["prompt"], "answers": "['At noon.']"}, ROW),
}
REFUSED = {
    "--task dpo": [{"prompt": "a", "chosen": "b", "rejected": "c"}],
    "preference data": [{"conversations": [ASK, POOR, ASK], "chosen": SAY, "rejected": POOR}],
    "'rejected_response'": [ROW | {"rejected_response": "No."}],
    "tree of replies": [{"parent_id": None, "role": "prompter", "text": "a"}],
    "label of 0": [ROW | {"label": 1}, ROW | {"label": 0}],
}
LEFT_OUT = {
    "reasoning": THOUGHT,
    "tools": chat(ASK, SAY, tools=[TIDE]),
    "a tool turn": chat(ASK, turn("tool", "At noon."), SAY),
}


def tokenizer_with(template):
    config = json.dumps({"bos_token": BOS, "eos_token": END, "chat_template": template})
    return Tokenizer({"tokenizer.json": VOCABULARY, "tokenizer_config.json": config})


VOCABULARY = make_tokenizer(bos=True).to_str()
FULL = tokenizer_with(chatml(reasoning=True, bos=True))


@pytest.fixture
def read(load):
    def read(*records, tokenizer=FULL, **options):
        return load("a.jsonl", "\n".join(map(json.dumps, records)), tokenizer, 512, **options)

    return read


def learned(dataset):
    return [FULL.decode(ids[trained].tolist()) for ids, trained in dataset.train]


@pytest.mark.parametrize("name", SAME)
def test_a_form_gives_the_tokens_of_the_plain_one(read, name):
    odd, clean = map(read, SAME[name])
    assert (odd.fingerprint, odd.notes) == (clean.fingerprint, [])


def test_calls_reasoning_and_answers_are_learned_and_nothing_else(read):
    assert learned(read(CALLED, THOUGHT, UNLEARNED)) == [
        f"<call>{json.dumps(FLAT_CALL)}</call>{END}At noon.{END}",
        f"<think>See the chart.</think>At noon.{END}",
        f"At noon.{END}",
    ]


def test_a_template_may_take_arguments_for_a_string(read):
    source = chatml().replace("{{ f.arguments | tojson }}", "{{ '' + f.arguments }}")
    assert read(CALLED, tokenizer=tokenizer_with(source)).tokens == read(CALLED).tokens - 1


@pytest.mark.parametrize("message", REFUSED)
def test_data_of_another_kind_is_refused(read, message):
    with pytest.raises(DataError, match=rf"a\.jsonl:\d: .*{message}"):
        read(*REFUSED[message])


@pytest.mark.parametrize("lost", LEFT_OUT)
def test_what_the_template_leaves_out_is_counted(read, lost):
    simple = tokenizer_with(chatml(tools=False, roles=("user", "assistant")))
    [note] = read(ROW, LEFT_OUT[lost], LEFT_OUT[lost], tokenizer=simple).notes
    assert note.startswith(f"2 chats with {lost} that the model's template leaves out: ")
    assert note.endswith("a.jsonl:3")


def test_a_system_prompt_written_only_before_an_answer_is_trained_with(read):
    """As Mistral's templates do, so that generation sees it."""
    template = (
        "{% for m in messages if m.role != 'system' %}{% if m.role == 'user' %}"
        "[{{ messages[0].content + ' ' if loop.last }}{{ m.content }}]"
        "{% else %} {{ m.content + eos_token }}{% endif %}{% endfor %}"
    )
    record = chat(turn("system", "Be brief."), ASK, POOR, ASK, SAY)
    dataset = read(record, tokenizer=tokenizer_with(template))
    [(ids, _)], asked = dataset.train, ASK["content"]
    expected = f"[{asked}] Go away.{END}[Be brief. {asked}] At noon.{END}"
    assert (FULL.decode(ids.tolist()), dataset.notes) == (expected, [])
    assert learned(dataset) == [f"Go away.{END} At noon.{END}"]


def test_reasoning_dropped_from_earlier_turns_is_noted(load, tokenizer_folder):
    thought = turn("assistant", "<think>Hm.</think>At noon.")
    tokenizer = Tokenizer(tokenizer_folder("qwen3"))
    assert not load("a.json", json.dumps(chat(ASK, thought)), tokenizer).notes
    assert "reasoning" in load("a.json", json.dumps(chat(*[ASK, thought] * 2)), tokenizer).notes[0]


def test_the_null_padding_of_parquet_is_not_text(read, load, tmp_path):
    other = chat(ASK, calling({"hour": "3"}, "wind"), RESULT, SAY, tools=[schema("wind", "hour")])
    records = [record | {"passage": ["unread"]} for record in (CALLED, other)]
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(records), tmp_path / "a.parquet")
    dataset = load("a.parquet", None, FULL, 512)
    assert dataset.fingerprint == read(CALLED, other).fingerprint
    assert "'passage'" in dataset.notes[0]


def test_a_rendered_chat_gets_no_second_eos(read):
    text = f"{START}assistant\nI do.{END}\n"
    assert learned(read({"text": text})) == [text]


def test_answers_labelled_as_bad_are_skipped_and_classes_are_not(read):
    dataset = read(ROW | {"label": True}, ROW | {"label": False}, ROW | {"label": "False"})
    assert len(dataset.train) == 1
    assert dataset.notes[0].startswith("2 examples skipped because the label")
    assert len(read(*(ROW | {"label": number} for number in range(3))).train) == 3


def test_a_labelled_table_is_text_with_a_pointer_to_classification(read):
    dataset = read({"text": "Noon.", "label": "time"})
    assert learned(dataset) == [f"Noon.{END}"]
    assert "--task classify" in dataset.notes[0]


def test_a_shared_system_prompt_is_found_however_it_was_given(read):
    own = chat(turn("system", "Be brief."), ASK, SAY)
    given = read(ROW, own, ROW | {"system": "Be brief."}, system="Be brief.")
    assert (given.system, given.fingerprint) == ("Be brief.", read(own, own, own).fingerprint)
    assert read(own, own).system == "Be brief."
    assert read(own, ROW).system is read(own, ROW, system="Be kind.").system is None
