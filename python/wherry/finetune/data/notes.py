"""What the user should know about their data. Nothing is cut, skipped or guessed without a note."""

import collections

from wherry._io.terminal import printable

_PLACES_SHOWN = 3


class Notes:
    """Counts events by cause, and keeps the first few places of each."""

    def __init__(self) -> None:
        self.counts: collections.Counter[str] = collections.Counter()
        self._places: dict[str, list[str]] = collections.defaultdict(list)

    def add(self, cause: str, place: str) -> None:
        """`cause` follows a count, with "{s}" for the plural: "example{s} cut short"."""
        self.counts[cause] += 1
        if self.counts[cause] <= _PLACES_SHOWN:
            self._places[cause].append(printable(place).replace("\n", "\\n"))

    def lines(self) -> list[str]:
        return [
            f"{count:,} {cause.replace('{s}', '' if count == 1 else 's', 1)}: "
            + ", ".join(self._places[cause] + ["..."] * (count > _PLACES_SHOWN))
            for cause, count in self.counts.items()
        ]
