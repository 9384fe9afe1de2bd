"""Text that is safe to print. Imports only the standard library."""

import re

# Control characters but for tab and newline, those that reverse the text's direction, and the
# surrogates that stand for bytes of a file name.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Spells out what could move the cursor or drive the terminal."""
    return _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], text)
