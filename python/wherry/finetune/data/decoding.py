"""A file's bytes as text, a block at a time: xopen unpacks them, and chardet names the encoding."""

import codecs
import contextlib
import io
import os
import pickle
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from wherry.finetune.options import DataError

from .notes import Notes

MAX_RECORD_CHARS = 8 << 20
"""The longest line or record of a JSON, CSV or TSV file. Plain text has no limit."""

_BLOCK = 1 << 16
_MARKED = ("utf-8-sig", "utf-16", "utf-32")
# Files that are text, though not the text that their owner has in mind.
_STAND_INS = {
    b"%PDF-": "a PDF file; save it as text",
    b"{\\rtf": "a rich-text file; save it as plain text",
    b"version https://git-lfs": "a Git LFS pointer, not the data; run `git lfs pull`",
}
_STRAY_UTF8 = re.compile(
    rb"(?<![\x80-\xff])(?:[\xc2\xc3][\x80-\xbf]|\xe2\x80[\x80-\xbf])(?![\x80-\xff])"
)


class NotTextError(DataError):
    """A file that is not text at all. In a folder it is skipped."""


class TooLongError(DataError):
    """A line or a record that is longer than the limit."""


class Guesser(contextlib.ExitStack):
    """chardet, in a process that starts when it is first asked, and serves a whole folder."""

    _pipes: Any = None

    def __call__(self, sample: bytes) -> tuple[str | None, str]:
        if self._pipes is None:
            command = [sys.executable, "-P", str(Path(__file__).with_name("guess_encoding.py"))]
            pipe = subprocess.PIPE
            # In a session of its own, Ctrl-C reaches it only as the end of its input.
            worker = subprocess.Popen(command, stdin=pipe, stdout=pipe, start_new_session=True)
            self._pipes = self.enter_context(worker)
            self.callback(setattr, self, "_pipes", None)
        # A sample longer than the limit tells chardet that its last character may be cut.
        pickle.dump((sample, 2 * _BLOCK - 1), self._pipes.stdin)
        self._pipes.stdin.flush()
        found: tuple[str | None, str] = pickle.load(self._pipes.stdout)
        return found


def _blocks(path: Path) -> Iterator[bytes]:
    from xopen import xopen

    try:
        # Given no name, xopen goes by the content. Browsers unpack x.gz and keep its name.
        with open(os.open(path, os.O_RDONLY), "rb") as raw, xopen(raw, "rb", threads=0) as file:
            while block := file.read(_BLOCK):
                yield block
    except Exception as error:  # Each decompressor has errors of its own.
        if isinstance(error, OSError) and error.strerror:
            raise DataError(f"{path}: cannot read it: {error.strerror}") from None
        kind = "gzip" if path.suffix == ".gz" else "compressed"
        raise DataError(f"{path}: the {kind} data is damaged or cut short ({error})") from None


def _is_ascii(block: bytes) -> bool:
    return block.isascii() and b"\0" not in block


def _decoded(path: Path, given: str | None, notes: Notes, guess: Guesser) -> Iterator[str]:
    blocks = _blocks(path)
    block = head = next(blocks, b"")
    for start, description in _STAND_INS.items():
        if head.startswith(start):
            raise NotTextError(f"{path} is {description}")
    # ASCII says nothing of the encoding, so the sample begins where the file has something else.
    while block and not given and _is_ascii(block):
        yield block.decode()
        block = next(blocks, b"")
    found = None
    if not _is_ascii(block):
        first, block = block is head, block + next(blocks, b"")
        found, kind = guess(block)
        if first and not found and not (given and kind == "application/octet-stream"):
            raise NotTextError(
                f"{path} is a binary file ({kind}), not text. If it is an archive, unpack it; if "
                "it is a Word or an old Excel file, save it as CSV or text"
            )
    name = found if found in _MARKED else given or found or "utf-8"
    guessed = not given and not name.startswith("utf")
    decoder = codecs.getincrementaldecoder(name)()
    while True:
        if guessed and (stray := _STRAY_UTF8.search(block)):
            if block[: stray.start()].isascii():
                block.decode()  # The file began as UTF-8, so the fault is where that ends.
            raise UnicodeDecodeError(name, block, *stray.span(), "UTF-8 amid another encoding")
        yield decoder.decode(block, not block)
        if not block:
            break
        block = next(blocks, b"")
    if guessed:
        shown = name.replace("cp125", "Windows-125")
        notes.add(f"file{{s}} read as {shown} (--encoding names another)", str(path))


def read_text(path: Path, encoding: str | None, notes: Notes, guess: Guesser) -> Iterator[str]:
    """The file's text in pieces, with no byte-order mark and with "\\n" for every line end."""
    newlines = io.IncrementalNewlineDecoder(None, translate=True)
    line, first = 1, True
    try:
        for piece in _decoded(path, encoding, notes, guess):
            text = newlines.decode(piece, not piece)
            if "\0" in text:
                line += text.count("\n", 0, text.index("\0"))
                raise DataError(
                    f"{path}:{line}: a NUL character: the file is damaged, or is not text"
                )
            line += text.count("\n")
            if text := text.lstrip("\ufeff") if first else text:
                first = False
                yield text
    except UnicodeDecodeError as error:
        codec = "latin-1" if error.encoding == "charmap" else error.encoding
        before = error.object[: error.start].decode(codec, "replace")
        line += newlines.decode(before, True).count("\n")
        raise DataError(
            f"{path}:{line}: byte 0x{error.object[error.start]:02x} does not read as the rest "
            "does: the file has another encoding, mixes two, or is cut short. "
            "Save it as UTF-8, or name its encoding with --encoding"
        ) from None
    except UnicodeError as error:
        raise DataError(f"{path}: cannot read it as {encoding}: {error}") from None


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
    return TooLongError(
        f"{place}: a line or record is longer than the limit of {MAX_RECORD_CHARS:,} characters. "
        "Split it, or put long text in a .txt file, which has no limit"
    )
