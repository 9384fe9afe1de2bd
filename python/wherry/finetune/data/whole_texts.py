"""Examples for a model that reads a text whole, to classify or embed it."""

import numpy as np

from .encoder import Encoder
from .layout import Names
from .store import Tokens

TEXTS = (
    *("text", "sentence", "message", "utterance", "review", "comment", "tweet", "content", "body"),
    *("document", "query", "question", "prompt", "input"),
)
_BOOKKEEPING = ("id", "idx", "index", "unnamed:_0", "__index_level_0__")


def other_columns(names: Names, *taken: str | None) -> list[str]:
    """The columns that may hold a text, in their order."""
    skipped = {*taken, *(names.first(name) for name in _BOOKKEEPING)}
    return [name for name in names.given if name and name not in skipped]


class WholeTextEncoder(Encoder):
    next_token = False

    def sequence(self, place: str, *texts: str) -> Tokens:
        """A text or a pair, as transformers would cut and wrap it. Its last token is marked."""
        parts = [self.beginning(text) for text in texts]
        wrapped = self.tokenizer.wrap(*parts)
        if (excess := len(wrapped) - self.length) > 0:
            self.note_cut(place)
            room = sum(map(len, parts)) - excess
            if room < len(parts):
                raise ValueError(f"--length {self.length} leaves no room for the text")
            # The longer text is cut first, and a pair that are both long share the room.
            *shorter, longest = sorted(parts, key=len)
            for part in shorter:
                part.truncate(min(len(part), room // 2))
            longest.truncate(room - sum(map(len, shorter)))
            wrapped = self.tokenizer.wrap(*parts)
        if not len(wrapped):
            raise ValueError("the text has no token that the model knows")
        marked = np.arange(len(wrapped)) == len(wrapped) - 1
        return Tokens(self.checked(wrapped.ids), marked, wrapped.type_ids)
