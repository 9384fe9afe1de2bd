"""The rows of an Excel workbook's sheets."""

import contextlib
import datetime
import itertools
import re
import warnings
import zipfile
from collections.abc import Iterator
from typing import Any

from wherry.finetune.options import DataError

from .base import File, Record
from .tables import HEADER_SEARCH_LINES, best_header, records

SUFFIXES = (".xlsx", ".xlsm")

MAX_STRING_BYTES = 256 << 20
"""A workbook keeps its texts in one table, which has to be in memory."""


def _text(value: object) -> str:
    if isinstance(value, str):
        # Excel spells a carriage return as _x000D_.
        return re.sub(r"(?:_x000D_|\r)\n?", "\n", value)
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        value = value.date()
    if isinstance(value, float):
        return f"{value:.15g}"
    return "" if value is None else str(value)


def _sheets(file: File, book: Any) -> Iterator[Record]:
    refusals, used = [], False
    for sheet in book.worksheets:
        place = f"{file.path} ({sheet.title})" if len(book.worksheets) > 1 else str(file.path)
        # Some programs state the sheet's size wrongly.
        sheet.reset_dimensions()
        rows = ([_text(cell) for cell in row] for row in sheet.iter_rows(values_only=True))
        head = list(itertools.islice(rows, HEADER_SEARCH_LINES))
        header = best_header(((index, "", row) for index, row in enumerate(head)), file.columns)
        if header and sheet.sheet_state == "visible":
            used = True
            for number, row in enumerate(head[: header.index], 1):
                if any(row):
                    file.notes.add("line{s} above a table's header skipped", f"{place}:{number}")
            body = itertools.chain(head[header.index + 1 :], rows)
            numbered = enumerate(body, header.index + 2)
            filled = ((f"{place}:{n}", row + [""] * len(header.names)) for n, row in numbered)
            yield from records(place, header, filled, file.notes)
        elif names := next(filter(any, head), None):
            file.notes.add("sheet{s} skipped as hidden, or for lack of the columns", place)
            refusals.append(file.columns.refusal(place, names))
    if refusals and not used:
        raise refusals[0]


def read(file: File) -> Iterator[Record]:
    openpyxl = file.library("openpyxl", "excel")
    try:
        with zipfile.ZipFile(file.path) as archive:
            whole = (p for p in archive.infolist() if not p.filename.startswith("xl/worksheets/"))
            if sum(p.file_size for p in whole if p.filename.endswith(".xml")) > MAX_STRING_BYTES:
                raise DataError(
                    f"{file.path} holds more than {MAX_STRING_BYTES >> 20} MiB of text, the limit "
                    "for a workbook. Save it as CSV"
                )
        # The library warns of styles and charts that it leaves out.
        with warnings.catch_warnings(action="ignore"):
            book = openpyxl.load_workbook(file.path, read_only=True, data_only=True)
        with contextlib.closing(book):
            yield from _sheets(file, book)
    except DataError:
        raise
    except Exception as error:  # A damaged workbook provokes all kinds.
        raise DataError(
            f"{file.path} is not an Excel workbook that can be read ({error}); save it as CSV"
        ) from None
