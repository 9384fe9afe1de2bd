"""The rows of CSV, TSV and Parquet files."""

import csv
import dataclasses
import itertools
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from .decoding import MAX_RECORD_CHARS, too_long
from .layout import Layout, find_layout, no_layout, plain
from .notes import Notes
from .options import DataError, DataOptions

HEADER_SEARCH_LINES = 50

_DELIMITERS = ",;\t|"
_FENCE = "```"
_MARKDOWN_RULE = re.compile(r"[\s|:]*-[\s|:-]*")
_EXCEL_HINT = re.compile(r'"?sep=(.)"?\s*', re.IGNORECASE)


@dataclasses.dataclass(frozen=True)
class Header:
    index: int
    delimiter: str
    names: list[str]
    padded: bool
    """Spaces around the names show that the file pads its cells, and that they are not text."""
    layout: Layout


def _cells(line: str, delimiter: str) -> list[str]:
    try:
        return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    except csv.Error:
        return []


def find_header(path: Path, lines: Sequence[str], options: DataOptions) -> Header | None:
    """The first line that names usable columns, under any separator."""
    hint = _EXCEL_HINT.fullmatch(lines[0]) if lines else None
    usual = "\t" if {".tsv", ".tab"} & {suffix.lower() for suffix in path.suffixes} else ","
    delimiters = options.delimiter or (hint[1] if hint else usual + _DELIMITERS)
    found = []
    for (index, line), delimiter in itertools.product(enumerate(lines), delimiters):
        names = [cell.strip() for cell in _cells(line, delimiter)]
        if layout := find_layout(names, options):
            padded = delimiter + " " in line and all(
                cell.startswith(" ") for cell in line.split(delimiter)[1:] if cell.strip()
            )
            found.append(Header(index, delimiter, names, padded, layout))
    if found and sum(map(bool, found[0].names)) == 1:
        # A lone "Text" may be a title, if a line below it names a prompt and an answer.
        return next((header for header in found if header.layout.completion), found[0])
    return found[0] if found else None


def _rows(path: Path, lines: Iterator[str], header: Header) -> Iterator[tuple[str, list[str]]]:
    # One column has no separator, so a comma in it is text. No decoded file holds a NUL.
    delimiter = header.delimiter if len(header.names) > 1 else "\0"
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=header.padded, strict=True)
    while True:
        place = f"{path}:{header.index + reader.line_num + 2}"
        old_limit = csv.field_size_limit(MAX_RECORD_CHARS)
        try:
            row = next(reader, None)
        except csv.Error as error:
            if "field limit" in str(error):
                raise DataError(f"{too_long(place)}. Is a quote left open?") from None
            raise DataError(
                f"{place}: a quote opens a cell and does not close at its end. "
                'Enclose the whole cell in quotes, and write a quote inside it as ""'
            ) from None
        finally:
            csv.field_size_limit(old_limit)
        if row is None:
            return
        yield place, row


def read_table(
    path: Path, lines: Iterator[str], options: DataOptions, notes: Notes
) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each row of a CSV or TSV file by column name, with the `file:line` where it starts."""
    head = list(itertools.islice(lines, HEADER_SEARCH_LINES))
    header = find_header(path, head, options)
    if header is None:
        splits = [(_cells(line, d), n) for n, line in enumerate(head[:5], 1) for d in _DELIMITERS]
        names, number = max(splits, key=lambda s: min(len(s[0]), 2), default=([], 1))
        if any(line.strip() for line in itertools.chain(head, lines)):
            raise no_layout(f"{path}:{number}", names, options)
        return
    for number, line in enumerate(head[: header.index], 1):
        if line.strip(_DELIMITERS + '" \n') and not _EXCEL_HINT.fullmatch(line):
            notes.add("line{s} above a table's header skipped", f"{path}:{number}")

    names, spelling = header.names, list(map(plain, header.names))
    rule_place = f"{path}:{header.index + 2}" if header.delimiter == "|" else None
    fenced = any(line.startswith(_FENCE) for line in head[: header.index])
    width = max(i for i, name in enumerate(names) if name) + 1
    for name in header.layout.columns:
        if names.count(name) > 1:
            raise DataError(f"{path}:{header.index + 1}: two columns are named {name!r}")
    for place, row in _rows(path, itertools.chain(head[header.index + 1 :], lines), header):
        bare = [cell.strip().lstrip("\ufeff") for cell in row]
        if not any(bare) or (fenced and bare == [_FENCE]):
            continue
        if place == rule_place and _MARKDOWN_RULE.fullmatch("|".join(row)):
            continue
        if len(bare) == len(names) and all(plain(a) == b for a, b in zip(bare, spelling)):
            notes.add("repeated header{s} skipped", place)
            continue
        # Under a last column with no name, a cell is more likely the rest of an unquoted text.
        if any(bare[width:]) or len(row) < width:
            raise DataError(
                f"{place}: the row has {len(row)} cell{'s' * (len(row) != 1)} and the header "
                f"names {width}. Put quotes around text that holds {header.delimiter!r} or a "
                "line break, or name the separator with --delimiter"
            )
        cells = zip(names, bare if header.padded else row, strict=False)
        yield place, {name: cell for name, cell in cells if name}


def read_parquet(path: Path, options: DataOptions) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each row of a Parquet file, with only the columns that are used."""
    try:
        import pyarrow
        import pyarrow.parquet
    except ImportError:
        raise DataError(
            f"{path}: reading Parquet needs wherry's `parquet` extra: pip install pyarrow"
        ) from None
    try:
        with pyarrow.parquet.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False) as file:
            names = file.schema_arrow.names
            layout = find_layout(names, options)
            if layout is None:
                raise no_layout(str(path), names, options)
            batches = file.iter_batches(64, columns=layout.columns, use_threads=False)
            rows = itertools.chain.from_iterable(batch.to_pylist() for batch in batches)
            for number, row in enumerate(rows, 1):
                yield f"{path}:{number}", row
    except (pyarrow.ArrowException, OSError, UnicodeDecodeError) as error:
        raise DataError(f"{path}: cannot read it as Parquet: {error}") from None
    finally:
        pyarrow.default_memory_pool().release_unused()
