"""Records into tokenized examples. Each task has an encoder of its own, derived from this one."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, ClassVar

from wherry.finetune.options import DataError, DataOptions
from wherry.tokenizer import Tokenizer

from .layout import Layout, Names, listed, plain
from .notes import Notes
from .readers.base import Document, Record
from .store import Store
from .values import as_text

STATUS_SECONDS = 10.0
# The last tokens of a text's beginning may differ from those of the whole text.
_UNSURE_TOKENS = 64
_MOST_UNUSED = 100


class Encoder(ABC):
    """Says which columns a task reads, and how a record becomes examples."""

    expected: ClassVar[str]
    """The usual columns, and the flags that name others, for a record that has neither."""
    next_token: ClassVar[bool] = True
    """Whether the targets are next tokens. See `Store`."""

    def __init__(
        self,
        options: DataOptions,
        tokenizer: Tokenizer,
        length: int,
        vocab_size: int | None = None,
        status: Callable[[str], None] | None = None,
    ) -> None:
        self.options, self.tokenizer, self.length = options, tokenizer, length
        self.choices = [options]
        """The ways to name the columns, in the order tried. `options` is the one that fits."""
        self.notes = Notes()
        self.cut = 0
        self.keeps_all = False
        """Whether the caller has a use for the columns that the task does not read."""
        self.labels: list[str] = []
        """The classes, in the order of the numbers that the store has for them."""
        self.systems: set[str | None] = set()
        """The examples' system prompts, as far as it takes to see that they differ."""
        self.stop_ids: set[int] = set()
        """The tokens that may end the examples. Plain text needs no template to find them."""
        self._vocab_size, self._status = vocab_size, status
        self._next_status = time.monotonic() + STATUS_SECONDS
        self._last: tuple[Sequence[str], Layout | None] = ((), None)

    @abstractmethod
    def layout(self, names: Names) -> Layout | None:
        """The keys to read, in a record that has these."""

    @abstractmethod
    def add(self, record: Mapping[str, Any], layout: Layout, place: str, store: Store) -> None:
        """Stores the record's examples. A `ValueError` is reported with the place."""

    def quote(self, record: Mapping[str, Any], layout: Layout, place: str) -> list[str]:
        """An example as its author wrote it: what the model is given, and then its other texts."""
        return [as_text(record[key], key, place) for key in layout.values()]

    def add_text(self, document: Document, store: Store) -> None:
        raise DataError(f"{document.place}: this is plain text, and the task needs {self.expected}")

    def review(self, names: Names, layout: Layout, place: str) -> None:
        """A chance to refuse, or remark on, a kind of record before the first of them is added."""
        return

    def finish(self, store: Store) -> None:
        """A chance to judge the examples as a whole."""
        return

    def find(self, names: Sequence[str]) -> Layout | None:
        if names != self._last[0]:
            self._last = names, self._first_layout(Names(names))
        return self._last[1]

    def _first_layout(self, names: Names) -> Layout | None:
        for options in self.choices:
            self.options = options
            if layout := self.layout(names):
                return layout
        self.options = self.choices[0]
        return None

    def needed(self, names: Sequence[str]) -> list[str]:
        used = names if self.keeps_all else (self.find(names) or {}).values()
        return list(dict.fromkeys(used))

    def refusal(self, place: str, names: Sequence[str]) -> DataError:
        if flags := self._flags():
            wanted = " and ".join(map(repr, flags))
            return DataError(
                f"{place}: expected the columns or keys {wanted}, and found {listed(names)}"
            )
        return DataError(
            f"{place}: cannot tell what to train on from the columns or keys {listed(names)}. "
            f"Expected {self.expected}"
        )

    def _flags(self) -> list[str]:
        named = vars(self.options).items()
        return [value for name, value in named if name.endswith("_column") and value]

    def with_layouts(self, records: Iterable[Record]) -> Iterator[tuple[str, Any, Layout]]:
        """Each record with its layout; that of a `Document` is empty."""
        keys: list[str] | None = None
        layout: Layout = {}
        unused: set[str] = set()
        for place, record in records:
            if isinstance(record, Document):
                yield place, record, {}
                continue
            if not isinstance(record, dict):
                raise DataError(f"{place}: a record should be a JSON object, not {record!r:.40}")
            if list(record) != keys:
                keys = list(record)
                layout = self._next_layout(layout, keys, place)
                for key in () if self.keeps_all else keys:
                    if key not in {*layout.values(), *unused} and len(unused) < _MOST_UNUSED:
                        unused.add(key)
                        self.notes.add("column{s} not used", f"{key[:30]!r} in {place}")
            yield place, record, layout

    def _next_layout(self, earlier: Layout, keys: list[str], place: str) -> Layout:
        if (layout := self.find(keys)) is None:
            raise self.refusal(place, keys)
        # Alpaca's "input" would pass for the prompt in a record that lacks its instruction.
        if "context" in earlier and earlier["context"] == layout.get("prompt"):
            raise DataError(f"{place}: the record has no {earlier['prompt']!r}")
        if "context" in layout and layout["context"] == earlier.get("prompt"):
            raise DataError(f"{place}: the record before this one has no {layout['prompt']!r}")
        used = {plain(key) for key in layout.values()}
        for key in keys:
            if key not in layout.values() and plain(key) in used and not self._flags():
                raise DataError(f"{place}: two columns or keys are named {plain(key)!r}")
        self.review(Names(keys), layout, place)
        return layout

    def encode(self, records: Iterable[Record], store: Store) -> None:
        for place, record, layout in self.with_layouts(records):
            try:
                if layout:
                    self.add(record, layout, place, store)
                else:
                    self.add_text(record, store)
                self.report(store)
            except DataError:
                raise
            except ValueError as error:
                raise DataError(f"{place}: {error}") from None
        self.finish(store)

    def report(self, store: Store) -> None:
        if self._status is not None and time.monotonic() >= self._next_status:
            self._status(f"reading   {store.tokens:,} tokens so far")
            self._next_status = time.monotonic() + STATUS_SECONDS

    def note_cut(self, place: str) -> None:
        self.cut += 1
        self.notes.add(f"example{{s}} cut to --length {self.length}", place)

    def note_system(self, system: str | None) -> None:
        if len(self.systems) < 2:
            self.systems.add(system)

    def checked(self, ids: list[int]) -> list[int]:
        if ids and self._vocab_size is not None and max(ids) >= self._vocab_size:
            raise ValueError(
                f"the token {self.tokenizer.decode([max(ids)])!r} has id {max(ids)}, and the "
                f"model has only {self._vocab_size} embeddings"
            )
        return ids

    def beginning(self, text: str) -> Any:
        """The encoding of enough of `text` to fill an example."""
        size = 8 * (self.length + _UNSURE_TOKENS)
        while True:
            encoding = self.tokenizer.backend.encode(text[:size])
            if size >= len(text) or len(encoding) > self.length + _UNSURE_TOKENS:
                return encoding
            size *= 4
