"""What other programs write gives the tokens of plain JSON Lines."""

import bz2
import json
import lzma

import pandas
import pytest
import zstandard

from wherry.finetune.data import DataError

ROWS = [
    {"prompt": "Whose is it?", "completion": 'The "miller\'s",\nof course.'},
    {"prompt": "How deep/wide?", "completion": "12"},
]
LINES = "".join(json.dumps(row) + "\n" for row in ROWS)
CHATS = [
    [{"role": r, "content": text} for r, text in zip(("user", "assistant"), row.values())]
    for row in ROWS
]
TABLE = pandas.DataFrame(ROWS)
SQUAD = {
    "data": [
        {
            "paragraphs": [
                {"context": "", "qas": [{"question": q, "answers": [{"text": a}]}]}
                for q, a in map(dict.values, ROWS)
            ]
        }
    ]
}
WRITTEN = {
    "columns.json": TABLE.to_json(),
    "split.json": TABLE.to_json(orient="split"),
    "index.json": TABLE.to_json(orient="index"),
    "table.json": TABLE.to_json(orient="table"),
    "squad.json": json.dumps(SQUAD),
    "nan.json": json.dumps([row | {"score": float("nan")} for row in ROWS]),
    "index.csv": TABLE.to_csv(),
    "lists.csv": pandas.DataFrame({"messages": CHATS}).to_csv(),
    "arrays.csv": pandas.DataFrame({"messages": CHATS}).to_csv().replace("}, {", "}\n {"),
    "a.jsonl.zst": zstandard.compress(LINES.encode()),
    "a.jsonl.xz": lzma.compress(LINES.encode()),
    "a.jsonl.bz2": bz2.compress(LINES.encode()),
    "unpacked.jsonl.gz": LINES,
}


@pytest.fixture
def clean(load):
    return load("clean.jsonl", LINES).fingerprint


@pytest.mark.parametrize("name", WRITTEN)
def test_a_file_gives_the_clean_tokens(load, clean, name):
    assert load(name, WRITTEN[name]).fingerprint == clean


@pytest.mark.parametrize("name", ["a.jsonl.zst", "a.jsonl.xz", "a.jsonl.bz2"])
def test_a_cut_archive_is_refused(load, name):
    with pytest.raises(DataError, match="damaged or cut short"):
        load(name, WRITTEN[name][:-9])


@pytest.mark.parametrize("name", ["columns.json", "table.json", "squad.json"])
def test_a_table_longer_than_a_record_may_be_is_streamed(load, clean, name):
    # Each run of spaces is shorter than the limit.
    padded = WRITTEN[name].replace("{", "{" + " " * (5 << 20), 2)
    assert load(name, padded).fingerprint == clean


def test_a_cell_that_a_table_by_columns_lacks_is_empty(load, clean):
    table = json.loads(TABLE.to_json())
    table["prompt"]["2"] = "And then?"
    dataset = load("a.json", json.dumps(table))
    assert dataset.fingerprint == clean
    assert dataset.notes[0].endswith("a.json:1 (row 2)")


def test_a_workbook_is_read_sheet_by_sheet(load, clean, tmp_path):
    with pandas.ExcelWriter(tmp_path / "a.xlsx") as book:
        pandas.DataFrame({"About": ["boats"]}).to_excel(book, sheet_name="cover")
        TABLE[:1].to_excel(book, sheet_name="one", startrow=2, startcol=1)
        TABLE[1:].assign(completion=12.0).to_excel(book, sheet_name="two", index=False)
    dataset = load("a.xlsx", None)
    assert dataset.fingerprint == clean
    assert dataset.notes[0].endswith("a.xlsx (cover)")


def test_a_saved_data_set_gives_its_training_split(load, clean, tmp_path):
    import datasets

    splits = {"train": {"messages": CHATS}, "test": {"messages": CHATS[:1]}}
    splits["unsupervised"] = splits["test"]
    saved = {name: datasets.Dataset.from_dict(rows) for name, rows in splits.items()}
    datasets.DatasetDict(saved).save_to_disk(tmp_path / "saved")
    assert load("saved", None).fingerprint == clean


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("Привет, как дела? Где находится вокзал?", "cp1251"),
        ("こんにちは", "shift_jis"),
        ("Zażółć gęślą jaźń, gdzie jest dworzec? Proszę iść prosto.", "cp1250"),
        ("Où est le café? Le résumé était très bien.", "mac_roman"),
        ("The ferry takes ½ an hour, and the fare is £5.", "cp1252"),
    ],
)
def test_another_encoding_is_guessed_with_a_note(load, text, encoding):
    guessed = load("a.txt", text.encode(encoding))
    assert guessed.fingerprint == load("b.txt", text).fingerprint
    assert "--encoding names another" in guessed.notes[0]
    named = load("a.txt", None, encoding="latin-1")
    assert (named.fingerprint != guessed.fingerprint, named.notes) == (encoding != "cp1252", [])


@pytest.mark.parametrize("mark", ["© 2020 Acme®", "x² + y³", "£5", "€5", "¥100", "5¢", "It’s"])
def test_a_lone_mark_in_english_is_windows_1252(load, mark):
    text = LINES * 100 + json.dumps({"prompt": mark, "completion": "Yes."}, ensure_ascii=False)
    assert load("a.jsonl", text.encode("cp1252")).fingerprint == load("b.jsonl", text).fingerprint
