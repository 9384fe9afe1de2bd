"""Tables for a terminal."""

from __future__ import annotations

from collections.abc import Iterable, Sequence


def printable(text: str) -> str:
    """Spells out control characters, so that a name cannot move the cursor or break a row."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def table(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """A column whose title starts with ">" is set to the right. Empty columns are left out."""
    cells = [[printable(str(cell)) for cell in row] for row in rows]
    if not cells:
        return "(none)"
    laid_out = []
    for title, column in zip(columns, zip(*cells)):
        if any(column):
            texts = (title.lstrip(">"), *column)
            width = max(map(len, texts))
            pad = str.rjust if title.startswith(">") else str.ljust
            laid_out.append([pad(text, width) for text in texts])
    return "\n".join("  ".join(line).rstrip() for line in zip(*laid_out))
