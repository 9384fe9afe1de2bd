"""Tokenizes a text of any size in windows, giving the tokens that one pass would.

Windows overlap. The end of a window is not trusted, since more text could change it, and neither
is its beginning, which lacks what came before. A seam lies between the two: the next window is
accepted only if it has a token boundary there, followed by the same tokens as in the last.
"""

import dataclasses
from collections.abc import Iterable, Iterator
from typing import Any

WINDOW = 1 << 14
MAX_WINDOW = 1 << 19
_MARGIN = 256


@dataclasses.dataclass(frozen=True)
class _Seam:
    position: int
    following: list[int]


def _start(encoding: Any, index: int) -> int:
    return int(encoding.token_to_chars(index)[0])


def _boundary(encoding: Any, index: int, limit: int) -> int:
    """The last token up to `index` that starts a character at or before `limit`, or 0."""
    while index > 0:
        start = _start(encoding, index)
        if encoding.token_to_chars(index - 1)[1] <= start <= limit:
            break
        index -= 1
    return index


def _join(backend: Any, text: str, seam: _Seam | None) -> tuple[Any, int, int] | None:
    """The encoding of `text`, its token at the seam, and how far its offsets are shifted."""
    if seam is None:
        return backend.encode(text), 0, 0
    # Some tokenizers put a space before a text. In a long run of one character that shifts every
    # token, so the second try lets a newline take the space.
    for lead in ("", "\n"):
        encoding = backend.encode(lead + text)
        index = encoding.char_to_token(len(lead) + seam.position)
        if (
            index is not None
            and _start(encoding, index) == len(lead) + seam.position
            and encoding.ids[index : index + len(seam.following)] == seam.following
        ):
            return encoding, index, len(lead)
    return None


def _word_start(encoding: Any, index: int) -> int:
    """The first token of the word of `index` if that is near: patterns count from there."""
    word = encoding.token_to_word(index)
    for first in range(index, max(index - 16, 0), -1):
        if encoding.token_to_word(first - 1) != word:
            return first
    return index


def encode_stream(backend: Any, pieces: Iterable[str], window: int = WINDOW) -> Iterator[list[int]]:
    """The ids of the concatenated `pieces`, a few thousand at a time."""
    slices = (piece[i : i + window] for piece in pieces for i in range(0, len(piece), window))
    text, size = "", window
    seam = None
    while True:
        while len(text) <= size and (more := next(slices, "")):
            text += more
        last = len(text) <= size
        joined = _join(backend, text[:size], seam)
        if joined is not None:
            encoding, first, shift = joined
            ids = encoding.ids
            if last:
                yield ids[first:]
                return
            trusted = _boundary(encoding, len(ids) - 1, size - _MARGIN)
            cut = _boundary(encoding, trusted - 4, size)
            if cut > first:
                context = _boundary(encoding, cut, _start(encoding, cut) - _MARGIN // 4)
                begin = max(shift, _start(encoding, _word_start(encoding, context)))
                yield ids[first:cut]
                seam = _Seam(_start(encoding, cut) - begin, ids[cut:trusted])
                text, size = text[begin - shift :], window
                continue
        size *= 2
        if last or size > MAX_WINDOW:
            raise ValueError(
                f"the text near {text[:40]!r} cannot be tokenized in pieces: it has no stable "
                f"token boundary within {MAX_WINDOW:,} characters"
            )
