"""From paths to examples: walks folders, and chooses each file's reader."""

import itertools
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from .decoding import NotTextError, read_text, split_lines
from .examples import Chat, Document, make_example
from .json_values import read_values
from .layout import Layout, find_layout, no_layout, plain
from .notes import Notes
from .options import RUN_MARKER, DataError, DataOptions, PathArgument
from .tables import find_header, read_parquet, read_table

_FORMATS = {
    ".json": "json",
    ".jsonl": "json",
    ".ndjson": "json",
    ".csv": "table",
    ".tsv": "table",
    ".tab": "table",
    ".parquet": "parquet",
}
_JSON_START = re.compile(r'[\s\[]*\{\s*"')
_JSON_KEY = re.compile(r'"([^"\\\n]{1,64})"\s*:')
# A blank first piece shorter than this is the whole file.
_BLANK_PROBE = 4096
# How far down a header may be in a file whose name does not say that it is a table.
_TITLE_LINES = 5
_SYSTEM_FILES = ("__pycache__", "__MACOSX", "Thumbs.db", "desktop.ini")


def _walk(folder: Path, seen: set[Path]) -> Iterator[Path]:
    """Visible files, in an order that does not depend on the file system."""
    if folder.resolve() in seen:
        return
    seen.add(folder.resolve())
    try:
        paths = sorted(folder.iterdir())
    except OSError as error:
        raise DataError(f"{folder}: cannot read it: {error.strerror}") from None
    for path in paths:
        if path.name.startswith((".", "~$")) or path.name in _SYSTEM_FILES:
            continue
        if path.is_dir():
            # An --out inside --data would otherwise become data for the next run.
            if not (path / RUN_MARKER).exists():
                yield from _walk(path, seen)
        elif path.is_file() or not path.exists():
            yield path


def _is_json_records(head: str, options: DataOptions) -> bool:
    return bool(_JSON_START.match(head) and find_layout(_JSON_KEY.findall(head), options))


def _sniff(path: Path, head: str, options: DataOptions) -> str:
    """The format of a file whose name does not tell, such as a pipe or Excel's "Unicode text"."""
    if _is_json_records(head, options):
        return "json"
    if options.text_column or options.prompt_column or options.delimiter:
        named = find_header(path, head.split("\n", 50)[:50], options)
        if named and len(named.names) > 1:
            return "table"
    top = [line[:1000] for line in head.lstrip("\n").split("\n", _TITLE_LINES)[:_TITLE_LINES]]
    header = find_header(path, top, options)
    # Below the first line, "Question, answer" may well be prose.
    sure = header and header.layout.completion and (header.index == 0 or not header.padded)
    return "table" if sure else "text"


def _unwrap(place: str, value: Any, options: DataOptions) -> Iterator[tuple[str, Any]]:
    """The records in a JSON value: itself, or the items of a wrapper like {"data": [...]}."""
    if isinstance(value, dict) and not find_layout(list(value), options):
        lists = [(key, item) for key, item in value.items() if isinstance(item, list) and item]
        if len(lists) == 1:
            key, items = lists[0]
            if isinstance(items[0], dict) and find_layout(list(items[0]), options):
                yield from ((f"{place} ({key}[{i}])", item) for i, item in enumerate(items))
                return
    yield place, value


def _from_records(
    records: Iterator[tuple[str, Any]], options: DataOptions, notes: Notes
) -> Iterator[Document | Chat]:
    keys: list[str] | None = None
    layout: Layout | None = None
    unused: set[str] = set()
    for place, record in records:
        if isinstance(record, str):
            if _is_json_records(record, options):
                raise DataError(f"{place}: a record inside a JSON string; was it encoded twice?")
            yield Document(place, [record])
            continue
        if not isinstance(record, dict):
            raise DataError(f"{place}: a record should be a JSON object, not {record!r:.40}")
        if list(record) != keys or layout is None:
            keys = list(record)
            earlier, layout = layout, find_layout(keys, options)
            if layout is None:
                raise no_layout(place, keys, options)
            # Alpaca's "input" would pass for the prompt in a record that lacks its instruction.
            if earlier and earlier.context and earlier.context == layout.prompt:
                raise DataError(f"{place}: the record has no {earlier.prompt!r}")
            if earlier and layout.context and layout.context == earlier.prompt:
                raise DataError(f"{place}: the record before this one has no {layout.prompt!r}")
            for key in keys:
                if key in layout.columns or key in unused:
                    continue
                flags = (options.text_column, options.prompt_column, options.completion_column)
                if plain(key) in map(plain, layout.columns) and not any(flags):
                    raise DataError(f"{place}: two columns or keys are named {plain(key)!r}")
                if len(unused) < 100:
                    unused.add(key)
                    notes.add("column{s} not used", f"{key[:30]!r} in {place}")
        yield make_example(record, layout, place)


def _read_file(path: Path, options: DataOptions, notes: Notes) -> Iterator[Document | Chat]:
    # Editors add .txt to a name that they do not know.
    kind = _FORMATS.get(Path(path.name.lower().removesuffix(".gz").removesuffix(".txt")).suffix)
    if kind == "parquet":
        yield from _from_records(read_parquet(path, options), options, notes)
        return
    pieces = read_text(path, options.encoding, notes)
    head = next(pieces, "")
    pieces = itertools.chain([head], pieces)
    kind = kind or _sniff(path, head, options)
    if kind == "json":
        values = read_values(path, pieces)
        records = (record for value in values for record in _unwrap(*value, options))
        yield from _from_records(records, options, notes)
    elif kind == "table":
        rows = read_table(path, split_lines(path, pieces), options, notes)
        yield from _from_records(rows, options, notes)
    elif head.strip() or len(head) > _BLANK_PROBE:
        yield Document(str(path), pieces)


def read_examples(
    paths: PathArgument | Sequence[PathArgument], options: DataOptions, notes: Notes
) -> Iterator[Document | Chat]:
    """Every example in the files and folders, in order."""
    given = [Path(p) for p in ([paths] if isinstance(paths, str | os.PathLike) else paths)]
    for path in given:
        if not path.exists():
            raise DataError(f"{path}: no such file or folder")
    for path in given:
        in_folder, total = path.is_dir(), 0
        for file in _walk(path, set()) if in_folder else [path]:
            before = total
            try:
                for example in _read_file(file, options, notes):
                    total += 1
                    yield example
            except NotTextError:
                if not in_folder:
                    raise
            if total == before and in_folder:
                notes.add("file{s} skipped as empty or not text", str(file))
        if total == 0:
            raise DataError(f"{path} is empty: it holds no text or examples to train on")


def default_examples() -> Iterator[Document]:
    """Python's own language reference, which every installation has."""
    from pydoc_data.topics import topics

    yield Document("pydoc_data.topics", (topics[name] + "\n" for name in sorted(topics)))
