"""A file's bytes as text, a block at a time: gzip, encodings and line ends."""

import codecs
import contextlib
import gzip
import io
import re
import zlib
from collections.abc import Iterator
from pathlib import Path

from .notes import Notes
from .options import DataError

MAX_RECORD_CHARS = 8 << 20
"""The longest line or record of a JSON, CSV or TSV file. Plain text has no limit."""

_BLOCK = 1 << 16
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
    (codecs.BOM_UTF8, "utf-8"),
)
_OTHER_FORMATS = {
    b"PK\x03\x04": "a zip archive, or an Excel or Word file; unpack it, or save it as CSV or text",
    b"\xd0\xcf\x11\xe0": "an Excel or Word file; save it as CSV or text",
    b"%PDF-": "a PDF file; save it as text",
    b"{\\rtf": "a rich-text file; save it as plain text",
    b"\xfd7zXZ": "an xz archive; unpack it",
    b"\x28\xb5\x2f\xfd": "a zstd archive; unpack it",
    b"BZh91AY": "a bzip2 archive; unpack it",
    b"version https://git-lfs": "a Git LFS pointer, not the data; run `git lfs pull`",
}
# Western text has none of these: UTF-8's commonest sequences; a run of non-ASCII letters, as in
# Cyrillic or CJK encodings; a symbol inside a word, as Mac Roman's or DOS's accents would be.
_NOT_WESTERN = re.compile(
    rb"[\xc2\xc3][\x80-\xbf]|\xe2[\x80-\x9f][\x80-\xbf]|\xf0\x9f|[\xc0-\xff]{5}"
    rb"|(?:[\x81-\x9f\xa1-\xfe][\xa1-\xfe]){4}|(?:[\x81-\x83][\x40-\xfc]){2}"
    rb"|[a-z][\x82-\x84\x86-\x8a\x8c\x8e\x9f\xb3\xb9][a-z]"
)


class NotTextError(DataError):
    """A file that is not text at all. In a folder it is skipped."""


def _blocks(path: Path) -> Iterator[bytes]:
    try:
        with contextlib.ExitStack() as stack:
            file = stack.enter_context(path.open("rb"))
            packed = file.peek(2)[:2] == b"\x1f\x8b"
            source = stack.enter_context(gzip.GzipFile(fileobj=file)) if packed else file
            while block := source.read(_BLOCK):
                yield block
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise DataError(f"{path}: the gzip data is damaged or cut short ({error})") from None
    except OSError as error:
        raise DataError(f"{path}: cannot read it: {error.strerror}") from None


def _declared_encoding(path: Path, head: bytes, given: str | None) -> str | None:
    """The encoding that a mark, the user or a pattern of zero bytes settles, if any."""
    for magic, description in _OTHER_FORMATS.items():
        if head.startswith(magic):
            raise NotTextError(f"{path} is {description}")
    for mark, name in _MARKS:
        if head.startswith(mark):
            return name
    if given is not None or b"\0" not in head:
        return given
    # UTF-16 with no mark: ASCII characters leave zeros in every other byte.
    even, odd = head[::2].count(0), head[1::2].count(0)
    if max(even, odd) > len(head) / 40 and min(even, odd) < max(even, odd) / 8:
        name = "utf-16-be" if even > odd else "utf-16-le"
        if not re.search("[\0-\x08]", head.decode(name, "ignore")):
            return name
    if re.search(rb"[\x01-\x06]", head) or head.count(0) > len(head) / 16:
        raise NotTextError(f"{path} is a binary file, not text")
    return None


class _Decoder:
    """Decodes a declared encoding; or else UTF-8, turning to Windows-1252 if that is safe."""

    def __init__(self, declared: str | None) -> None:
        self.name = declared or "utf-8"
        self.guessed = False
        self._may_guess = declared is None
        self._decoder = codecs.getincrementaldecoder(self.name)()

    def decode(self, block: bytes, final: bool) -> str:
        try:
            text = self._decoder.decode(block, final)
        except UnicodeDecodeError as error:
            if not (self._may_guess and error.object[: error.start].isascii()):
                raise
            self.name, self.guessed, self._may_guess = "cp1252", True, False
            self._decoder = codecs.getincrementaldecoder(self.name)()
            return self.decode(error.object, final)
        self._may_guess &= text.isascii()
        if self.guessed and (odd := _NOT_WESTERN.search(block)):
            start = next(i for i in range(*odd.span()) if block[i] > 127)
            raise UnicodeDecodeError(self.name, block, start, odd.end(), "not Western text")
        return text


def read_text(path: Path, encoding: str | None, notes: Notes) -> Iterator[str]:
    """The file's text in pieces, with no byte-order mark and with "\\n" for every line end."""
    blocks = _blocks(path)
    block = next(blocks, b"")
    decoder = _Decoder(_declared_encoding(path, block, encoding))
    newlines = io.IncrementalNewlineDecoder(None, translate=True)
    line, first = 1, True
    while True:
        try:
            text = newlines.decode(decoder.decode(block, not block), not block)
        except UnicodeDecodeError as error:
            before = error.object[: error.start].decode(decoder.name, "replace")
            line += newlines.decode(before, True).count("\n")
            expected = "UTF-8 or Windows-1252" if decoder.guessed else decoder.name.upper()
            raise DataError(
                f"{path}:{line}: byte 0x{error.object[error.start]:02x} does not read as "
                f"{expected}: the file has another encoding, mixes two, or is cut short. "
                "Save it as UTF-8, or name its encoding with --encoding"
            ) from None
        except UnicodeError as error:
            raise DataError(f"{path}: cannot read it as {decoder.name}: {error}") from None
        if "\0" in text:
            line += text.count("\n", 0, text.index("\0"))
            raise DataError(f"{path}:{line}: a NUL character: the file is damaged, or is not text")
        line += text.count("\n")
        if text := text.lstrip("\ufeff") if first else text:
            first = False
            yield text
        if not block:
            break
        block = next(blocks, b"")
    if decoder.guessed:
        notes.add("file{s} read as Windows-1252 (--encoding names another)", str(path))


def split_lines(path: Path, pieces: Iterator[str]) -> Iterator[str]:
    """Lines, each with its "\\n". Unlike `str.splitlines`, no other character ends one."""
    number, rest = 1, ""
    for piece in pieces:
        *lines, rest = (rest + piece).split("\n") if "\n" in piece else (rest + piece,)
        for line in lines:
            number += 1
            yield line + "\n"
        if len(rest) > MAX_RECORD_CHARS:
            raise too_long(f"{path}:{number}")
    if rest:
        yield rest


def too_long(place: str) -> DataError:
    return DataError(
        f"{place}: a line or record is longer than the limit of {MAX_RECORD_CHARS:,} characters. "
        "Split it, or put long text in a .txt file, which has no limit"
    )
