"""Turns a stream of tokens into a stream of text."""

from collections.abc import Iterable, Iterator, Sequence

from wherry.tokenizer import Tokenizer


def decode_stream(tokenizer: Tokenizer, ids: Iterable[int], context: list[int]) -> Iterator[str]:
    """The text of each token, as soon as it ends on a whole character.

    Tokens are decoded after the ones before them, starting with `context`: decoders treat the
    beginning of a text differently, and may strip its space.
    """

    def added() -> str:
        return tokenizer.decode(context + pending)[len(tokenizer.decode(context)) :]

    pending: list[int] = []
    for token in ids:
        pending.append(token)
        text = added()
        if text and not text.endswith("\ufffd"):
            yield text
            context, pending = pending, []
    if text := added():
        yield text


class StopFinder:
    """Ends a stream of text before the first stop string, holding back what may become one."""

    def __init__(self, stops: Sequence[str]) -> None:
        if not all(stops):
            raise ValueError("a stop string cannot be empty")
        self._stops = stops
        self.found = False

    def cut(self, pieces: Iterable[str]) -> Iterator[str]:
        held = ""
        for piece in pieces:
            held += piece
            if starts := [held.index(stop) for stop in self._stops if stop in held]:
                self.found, held = True, held[: min(starts)]
                break
            unsure = (i for i in range(len(held)) if self._may_start(held[i:]))
            if safe := next(unsure, len(held)):
                yield held[:safe]
                held = held[safe:]
        if held:
            yield held

    def _may_start(self, text: str) -> bool:
        return any(stop.startswith(text) for stop in self._stops)
