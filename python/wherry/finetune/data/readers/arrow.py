"""Parquet files, and the Arrow files that the `datasets` library saves."""

import json
from collections.abc import Iterator
from typing import Any

from wherry.finetune.options import DataError

from .base import Coded, File, Record

SUFFIXES = (".parquet", ".arrow", ".feather")

_ROWS = 64


def _unpadded(value: Any) -> Any:
    """A column has one type, so each object in it has the keys of all the others, as nulls."""
    if isinstance(value, list):
        return [_unpadded(item) for item in value]
    if not isinstance(value, dict):
        return value
    # A message that says nothing still has its content.
    kept = ("content", "value") if value.get("role") or value.get("from") else ()
    return {key: _unpadded(x) for key, x in value.items() if x is not None or key in kept}


def _class_names(schema: Any) -> dict[str, list[str]]:
    try:
        features = json.loads(schema.metadata[b"huggingface"])["info"]["features"]
        return {key: f["names"] for key, f in features.items() if "names" in f and "_type" in f}
    except (AttributeError, LookupError, TypeError, ValueError):
        return {}


def _records(file: File, schema: Any, batches: Any) -> Iterator[Record]:
    if not file.columns.find(schema.names):
        raise file.columns.refusal(str(file.path), schema.names)
    classes, needed = _class_names(schema), file.columns.needed(schema.names)
    rows = (row for batch in batches(needed) for row in batch.to_pylist())
    for number, row in enumerate(rows, 1):
        record = {name: _unpadded(row.get(name)) for name in schema.names}
        for key, names in classes.items():
            if isinstance(code := record.get(key), int):
                record[key] = Coded(code)
                # The library marks a row with no label as -1.
                record[key].name = str(names[code]) if 0 <= code < len(names) else ""
        yield f"{file.path}:{number}", record


def _parquet(file: File) -> Iterator[Record]:
    parquet = file.library("pyarrow.parquet", "parquet")
    with parquet.ParquetFile(file.path, buffer_size=1 << 20, pre_buffer=False) as table:
        yield from _records(
            file,
            table.schema_arrow,
            lambda names: table.iter_batches(_ROWS, columns=names, use_threads=False),
        )


def _arrow(file: File) -> Iterator[Record]:
    ipc = file.library("pyarrow.ipc", "parquet")
    with file.path.open("rb") as source:
        if source.peek(6).startswith(b"ARROW1"):
            table = ipc.open_file(source)
            blocks: Any = map(table.get_batch, range(table.num_record_batches))
        else:
            table = blocks = ipc.open_stream(source)
        parts = (b.slice(at, _ROWS) for b in blocks for at in range(0, len(b), _ROWS))
        yield from _records(file, table.schema, lambda names: (p.select(names) for p in parts))


def read(file: File) -> Iterator[Record]:
    pyarrow = file.library("pyarrow", "parquet")
    is_parquet = ".parquet" in file.path.name.lower()
    try:
        yield from _parquet(file) if is_parquet else _arrow(file)
    except (pyarrow.ArrowException, OSError, UnicodeDecodeError) as error:
        kind = "Parquet" if is_parquet else "Arrow"
        raise DataError(f"{file.path}: cannot read it as {kind}: {error}") from None
    finally:
        pyarrow.default_memory_pool().release_unused()
