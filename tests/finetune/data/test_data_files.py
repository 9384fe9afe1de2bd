import csv
import gzip
import io
import json
import os
import threading

import pytest

from wherry.finetune.data import DataError, DataOptions
from wherry.finetune.data.decoding import MAX_RECORD_CHARS

PAIRS = [
    ("Where is the café?", "Left, then right; ask Zoë."),
    ("Quote it", 'She said "no"\n\nand left – for €5.'),
    ("Price", "1.50"),
]


def table(rows=PAIRS, header=("prompt", "completion"), **dialect):
    out = io.StringIO()
    csv.writer(out, **({"lineterminator": "\n"} | dialect)).writerows([header, *rows])
    return out.getvalue()


def records(*keys):
    return [dict(zip(keys, pair, strict=True)) for pair in PAIRS]


def chats(key, role, content, *roles):
    return [{key: [{role: r, content: t} for r, t in zip(roles, p, strict=True)]} for p in PAIRS]


def lines(values, **options):
    return "".join(json.dumps(value, **options) + "\n" for value in values)


CSV = table()
RECORDS = records("prompt", "completion")
MESSAGES = chats("messages", "role", "content", "user", "assistant")
SAME = {
    "bom.csv": CSV.encode("utf-8-sig"),
    "utf16.csv": CSV.encode("utf-16"),
    "utf16-unmarked.csv": CSV.encode("utf-16-be"),
    "utf32.csv": CSV.encode("utf-32"),
    "windows.csv": CSV.replace("\n", "\r\n").encode("cp1252"),
    "old-mac.csv": CSV.replace("\n", "\r"),
    "semicolons.CSV": table(delimiter=";"),
    "hint.csv": "sep=;\n" + table(delimiter=";"),
    "tabs.tsv": table(delimiter="\t"),
    "excel-unicode.txt": table(delimiter="\t").encode("utf-16"),
    "title.csv": 'Text\nExported by Zoë, "today,\n\n' + CSV,
    "blank-rows.csv": table([(), PAIRS[0], ("", ""), (" ",), *PAIRS[1:], ()]),
    "case.csv": table(header=(" Prompt", "COMPLETION ")),
    "columns.csv": table([(a, 7, q, "") for q, a in PAIRS], ("answer", "id", "question", "")),
    "padded.csv": table(quoting=csv.QUOTE_ALL).replace('","', '", "'),
    "joined.csv": table(PAIRS[:1]) + "\ufeff" + table(PAIRS[1:]),
    "cells.csv": table([(json.dumps(chat["messages"]),) for chat in MESSAGES], ("messages",)),
    "joined-case.csv": table(PAIRS[:1]) + table(PAIRS[1:], ("Prompt", "Completion")),
    "invisible.csv": table(header=("prompt\xa0", "\u200bcompletion")),
    "markdown.csv": table([(":--", "---"), *PAIRS], delimiter="|"),
    "halves.csv": table([[json.dumps([m]) for m in chat["messages"]] for chat in MESSAGES]),
    "title.txt": ("My sheet\t\n\n" + table(delimiter="\t")).encode("utf-16"),
    "hint.txt": "sep=;\n" + table(delimiter=";"),
    "packed.csv.gz": gzip.compress(CSV.encode()),
    "fenced.csv": f"```csv\n{CSV}```\n",
    "fenced.jsonl": f"```jsonl\n{lines(RECORDS)}```\n",
    "pairs.jsonl": lines(RECORDS),
    "number.jsonl": lines(RECORDS).replace('"1.50"', "1.50"),
    "windows.jsonl": lines(RECORDS, ensure_ascii=False).replace("\n", "\r\n\r\n").encode("cp1252"),
    "indented.jsonl": lines(RECORDS, indent=2),
    "no-extension": lines(RECORDS),
    "packed.jsonl.gz": gzip.compress(lines(RECORDS).encode("utf-16")),
    "array.json": json.dumps(RECORDS, indent=1),
    "wrapped.json": json.dumps({"version": 1, "data": RECORDS}),
    "alpaca.json": json.dumps([r | {"input": ""} for r in records("Instruction", "Output")]),
    "messages.jsonl": lines(MESSAGES),
    "case.jsonl": lines(chats("Messages", "ROLE", "Content", "User", " ASSISTANT")),
    "sharegpt.json": json.dumps(chats("conversations", "from", "value", "human", "gpt")),
    "halves.jsonl": lines(
        {"prompt": c["messages"][:1], "completion": c["messages"][1:]} for c in MESSAGES
    ),
}

GOOD = '{"text": "fine"}\n'
REFUSED = {
    "cut.jsonl": (GOOD + '{"text": "a"\n' + GOOD, ":2: not valid JSON"),
    "open.json": ("[\n" + GOOD, ":1: this JSON array never closes"),
    "python.jsonl": (GOOD * 2 + "{'text': 'a'}", ":3: not valid JSON.*double quotes"),
    "deep.jsonl": (GOOD + '{"text": "a", "b": ' + "[" * 99_999, ":2: JSON nested deeper than 32"),
    "nested.jsonl": ('{"text": "a", "b": ' + "[" * 32 + "]" * 32 + "}", ":1: JSON nested deeper"),
    "long.jsonl": (GOOD + '{"text": "' + "a" * 2 * MAX_RECORD_CHARS, ":2: .*longer than the limit"),
    "long.csv": ("text\n" + "a" * 2 * MAX_RECORD_CHARS, ":2: .*longer than the limit"),
    "twice.jsonl": ('{"text": "a", "text": "b"}', ":1: the key 'text' appears twice"),
    "spelling.jsonl": ('{"text": "a", "Text": "b"}', ":1: two columns or keys"),
    "half.jsonl": (GOOD + '{"text": "\\ud83d"}', ":2: .*half of a character"),
    "list.jsonl": ('{"text": ["a"]}', ":1: 'text' should be text, and is a list"),
    "number.jsonl": (GOOD + "7", ":2: a record should be a JSON object"),
    "missing.jsonl": (GOOD + '{"prompt": "a"}', ":2: cannot tell.*'prompt'"),
    "alpaca.jsonl": (
        '{"instruction": "a", "input": "", "output": "b"}\n{"input": "a", "output": "b"}',
        ":2: the record has no 'instruction'",
    ),
    "alpaca-first.jsonl": (
        '{"input": "a", "output": "b"}\n{"instruction": "a", "input": "", "output": "b"}',
        ":2: the record before this one has no 'instruction'",
    ),
    "encoded.jsonl": (GOOD + json.dumps(GOOD), ":2: .*encoded twice"),
    "notepad.jsonl.txt": ('{"q": "a", "a": "b"}', ":1: cannot tell"),
    "repr.csv": (table([([{"role": "user"}], "b")]), ":2: message 1 has no 'content'"),
    "cell.csv": ("messages\n[{\n", ":2: 'messages' should be a JSON list"),
    "either.jsonl": ('{"prompt": "a", "text": "b"}', ":1: cannot tell"),
    "role.jsonl": ('{"messages": [{"role": "Bob", "content": "a"}]}', ":1: .*the role 'Bob'"),
    "image.jsonl": ('{"messages": [{"role": "user", "content": [{"url": 1}]}]}', ":1: .*not text"),
    "tools.jsonl": ('{"messages": [{"role": "gpt", "tool_calls": [1]}]}', ":1: .*leaves out"),
    "unknown.csv": ("Frage;Antwort\na;b\n", ":1: .*'Frage', 'Antwort'.*--prompt-column"),
    "commas.csv": (CSV + "Hello, you,Hi\n", ":7: the row has 3 cells and the header names 2"),
    "short.csv": (CSV + "Hello\n", ":7: the row has 1 cell "),
    "quote.csv": ('text\nfine\n"open\nmore\n', ":3: a quote opens a cell"),
    "twice.csv": ("text,text\na,b\n", ":1: two columns are named 'text'"),
    "mixed.txt": ("café\n".encode() + "café\n".encode("cp1252"), ":2: byte 0xe9.*--encoding"),
    "mixed-later.txt": ("café\n".encode("cp1252") + "café\n".encode(), ":2: byte 0xc3"),
    "nul.txt": ("some text, and then\n" * 3 + "\0", ":4: a NUL character"),
    "cut.txt.gz": (gzip.compress(b"text" * 99)[:-9], ": the gzip data is damaged"),
    "sheet.xlsx": (b"PK\x03\x04\0\0", " is .*Excel.*save it as CSV"),
    "binary.txt": (bytes(range(256)), " is a binary file"),
    "fake.parquet": ("text", ": cannot read it as Parquet"),
    "empty.txt": (" \n\n", " is empty"),
    "empty.json": ("[]", " is empty"),
    "header.csv": ("prompt,completion\n", " is empty"),
    "absent.txt": (None, ": no such file"),
}


def texts(dataset):
    return [bytes(ids[ids < 256].tolist()).decode() for ids, _ in dataset.train]


def test_a_clean_table_gives_its_text(load):
    assert texts(load("a.csv", CSV)) == [f"user\n{q}\nassistant\n{a}\n" for q, a in PAIRS]


@pytest.mark.parametrize("name", SAME)
def test_variant_gives_the_tokens_of_the_clean_file(load, name):
    assert load(name, SAME[name]).fingerprint == load("clean.csv", CSV).fingerprint


@pytest.mark.parametrize("name", REFUSED)
def test_bad_file_is_refused_with_its_place_and_cause(load, name):
    content, message = REFUSED[name]
    with pytest.raises(DataError, match=name + message):
        load(name, content)


def test_parquet_gives_the_tokens_of_the_clean_file(load, tmp_path):
    import pyarrow.parquet

    for rows in (RECORDS, MESSAGES):
        pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), tmp_path / "a.parquet")
        assert load("a.parquet", None).fingerprint == load("clean.csv", CSV).fingerprint


def test_flags_name_columns_encoding_and_separator(load):
    content = "Ton!Frage!Antwort\nkurz!Привет!мир\n".encode("cp1251")
    columns = {"prompt_column": "frage", "completion_column": "Antwort", "system_column": "Ton"}
    dataset = load("a.csv", content, encoding="cp1251", delimiter="!", **columns)
    assert texts(dataset) == ["system\nkurz\nuser\nПривет\nassistant\nмир\n"]
    assert texts(load("b.csv", CSV, text_column="prompt")) == [q for q, _ in PAIRS]
    with pytest.raises(DataError, match=r"expected .*'body', and found 'prompt', 'completion'"):
        load("b.csv", CSV, text_column="body")


def test_alpaca_input_and_history_join_the_chat(load):
    record = {"instruction": "Add", "input": "1 2", "output": 3, "history": [["Hi", "Yo"]]}
    expected = "user\nHi\nassistant\nYo\nuser\nAdd\n\n1 2\nassistant\n3\n"
    assert texts(load("a.json", json.dumps(record))) == [expected]


def test_spaces_and_unusual_separators_in_text_are_kept(load):
    assert texts(load("a.csv", "id,text\n1, a\u2028b\x0cc \n")) == [" a\u2028b\x0cc "]
    assert texts(load("b.csv", 'text\na, b; c\n"d,\ne"\n')) == ["a, b; c", "d,\ne"]


def test_records_and_characters_may_straddle_blocks(load):
    values = [f"{i} 🙂\r" * (i % 40 + 1) for i in range(700)]
    for ascii_only in (True, False):
        content = json.dumps([{"text": v, "n": None} for v in values], ensure_ascii=ascii_only)
        assert texts(load("a.json", content, length=999)) == values
    late = "a" * 65_535 + "\r\n" + "b" * 70_000 + "é"
    dataset = load("a.txt", late.encode("cp1252"), length=200_000)
    assert texts(dataset) == [late.replace("\r", "")]


def test_a_folder_is_read_in_order_and_skipped_files_are_noted(load, tmp_path):
    (tmp_path / "d/sub").mkdir(parents=True)
    files = {"b.md": b"two", "a.txt": b"one", "sub/c.jsonl": GOOD.encode(), ".hidden": b"no"}
    for name, content in (files | {"logo.png": bytes(range(256)), "empty.txt": b""}).items():
        (tmp_path / "d" / name).write_bytes(content)
    (tmp_path / "d/sub/loop").symlink_to(tmp_path / "d")
    dataset = load("d", None)
    assert texts(dataset) == ["one", "two", "fine"]
    assert dataset.notes[0].startswith("2 files skipped")


def test_a_pipe_is_read(load, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    threading.Thread(target=(tmp_path / "pipe").write_text, args=(GOOD,), daemon=True).start()
    assert texts(load("pipe", None)) == ["fine"]


def test_nothing_is_cut_or_skipped_silently(load, tmp_path):
    rows = [("a", "b"), ("a", "b" * 9000), ("a" * 9000, "b"), ("a", ""), ("", "b")]
    dataset = load("a.csv", "Title\n" + table(rows), length=32)
    notes = [note.replace(f"{tmp_path}/", "") for note in dataset.notes]
    assert notes == [
        "1 line above a table's header skipped: a.csv:1",
        "2 examples cut to --length 32: a.csv:4, a.csv:5",
        "1 example skipped because the answer starts past --length: a.csv:5",
        "1 example with no answer skipped: a.csv:6",
        "1 example with no prompt skipped: a.csv:7",
    ]
    assert (dataset.cut, [len(ids) for ids, _ in dataset.train]) == (2, [23, 32])
    with pytest.raises(DataError, match=r"no usable example:\n.*\n.*past --length"):
        load("a.csv", CSV, length=8)


@pytest.mark.parametrize(
    "options",
    [{"held_out": 1}, {"prompt_column": "a"}, {"encoding": "hex"}, {"delimiter": ";;"}],
)
def test_bad_options_are_refused(options):
    with pytest.raises(DataError, match="--" + next(iter(options)).replace("_", "-")):
        DataOptions(**options)
