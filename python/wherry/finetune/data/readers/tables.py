"""The rows of CSV and TSV files."""

import csv
import dataclasses
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from wherry.finetune.options import DataError

from ..decoding import MAX_RECORD_CHARS, split_lines, too_long
from ..layout import Columns, Layout, plain
from ..notes import Notes
from .base import File, Record

SUFFIXES = (".csv", ".tsv", ".tab")
HEADER_SEARCH_LINES = 50

# How far down a header may be in a file whose name does not say that it is a table.
_TITLE_LINES = 5
_DELIMITERS = ",;\t|"
_FENCE = "```"
_MARKDOWN_RULE = re.compile(r"[\s|:]*-[\s|:-]*")
_EXCEL_HINT = re.compile(r'"?sep=(.)"?\s*', re.IGNORECASE)


@dataclasses.dataclass(frozen=True)
class Header:
    index: int
    delimiter: str
    """Empty for a spreadsheet, whose cells are apart already."""
    names: list[str]
    layout: Layout
    padded: bool = False
    """Spaces around the names show that the file pads its cells, and that they are not text."""

    @property
    def has_two_parts(self) -> bool:
        return len(self.layout.keys() - {"system", "tools"}) > 1


def _cells(line: str, delimiter: str) -> list[str]:
    try:
        return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    except csv.Error:
        return []


def best_header(rows: Iterable[tuple[int, str, list[str]]], columns: Columns) -> Header | None:
    """The first row that names usable columns. Each comes with its index and its separator."""
    found = []
    for index, delimiter, cells in rows:
        names = [cell.strip() for cell in cells]
        if layout := columns.find(names):
            found.append(Header(index, delimiter, names, layout))
    if found and sum(map(bool, found[0].names)) == 1:
        # A lone "Text" may be a title, if a line below it names a prompt and an answer.
        return next((header for header in found if header.has_two_parts), found[0])
    return found[0] if found else None


def _find_header(file: File, lines: Sequence[str]) -> Header | None:
    hint = _EXCEL_HINT.fullmatch(lines[0]) if lines else None
    usual = "\t" if {".tsv", ".tab"} & {suffix.lower() for suffix in file.path.suffixes} else ","
    delimiters = file.options.delimiter or (hint[1] if hint else usual + _DELIMITERS)
    rows = ((index, d, _cells(line, d)) for index, line in enumerate(lines) for d in delimiters)
    if (header := best_header(rows, file.columns)) is None:
        return None
    line, delimiter = lines[header.index], header.delimiter
    padded = delimiter + " " in line and all(
        cell.startswith(" ") for cell in line.split(delimiter)[1:] if cell.strip()
    )
    return dataclasses.replace(header, padded=padded)


def recognizes(file: File) -> bool:
    """Excel's "Unicode text" is a table in a .txt file."""
    options = file.options
    if options.text_column or options.prompt_column or options.delimiter:
        named = _find_header(file, file.head.split("\n", HEADER_SEARCH_LINES)[:HEADER_SEARCH_LINES])
        if named and len(named.names) > 1:
            return True
    top = file.head.lstrip("\n").split("\n", _TITLE_LINES)[:_TITLE_LINES]
    header = _find_header(file, [line[:1000] for line in top])
    # Below the first line, "Question, answer" may well be prose.
    return bool(header and header.has_two_parts and (header.index == 0 or not header.padded))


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


def records(
    name: str, header: Header, rows: Iterable[tuple[str, list[str]]], notes: Notes
) -> Iterator[Record]:
    """The rows below a header, by column name."""
    names, spelling = header.names, list(map(plain, header.names))
    width = max(i for i, column in enumerate(names) if column) + 1
    for column in header.layout.values():
        if names.count(column) > 1:
            raise DataError(f"{name}:{header.index + 1}: two columns are named {column!r}")
    for place, row in rows:
        bare = [cell.strip().lstrip("\ufeff") for cell in row]
        if not any(bare):
            continue
        # Under a last column with no name, a cell is more likely the rest of an unquoted text.
        if (header.delimiter and any(bare[width:])) or len(row) < width:
            raise DataError(
                f"{place}: the row has {len(row)} cell{'s' * (len(row) != 1)} and the header "
                f"names {width}. Put quotes around text that holds {header.delimiter!r} or a "
                "line break, or name the separator with --delimiter"
            )
        if all(plain(a) == b for a, b in zip(bare, spelling)):
            notes.add("repeated header{s} skipped", place)
            continue
        if any(bare[width:]):
            notes.add("row{s} with cells beyond the header, which are not used", place)
        cells = zip(names, bare if header.padded else row, strict=False)
        yield place, {column: cell for column, cell in cells if column}


def read(file: File) -> Iterator[Record]:
    path, lines = file.path, split_lines(file.path, file.text())
    head = list(itertools.islice(lines, HEADER_SEARCH_LINES))
    header = _find_header(file, head)
    if header is None:
        splits = [(_cells(line, d), n) for n, line in enumerate(head[:5], 1) for d in _DELIMITERS]
        names, number = max(splits, key=lambda s: min(len(s[0]), 2), default=([], 1))
        if any(line.strip() for line in itertools.chain(head, lines)):
            raise file.columns.refusal(f"{path}:{number}", names)
        return
    for number, line in enumerate(head[: header.index], 1):
        if line.strip(_DELIMITERS + '" \n') and not _EXCEL_HINT.fullmatch(line):
            file.notes.add("line{s} above a table's header skipped", f"{path}:{number}")
    fenced = any(line.startswith(_FENCE) for line in head[: header.index])
    rule_place = f"{path}:{header.index + 2}" if header.delimiter == "|" else None
    rows = (
        (place, row)
        for place, row in _rows(path, itertools.chain(head[header.index + 1 :], lines), header)
        if not (fenced and [cell.strip() for cell in row] == [_FENCE])
        and not (place == rule_place and _MARKDOWN_RULE.fullmatch("|".join(row)))
    )
    yield from records(str(path), header, rows, file.notes)
