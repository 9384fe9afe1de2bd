"""Continues many prompts at once, within a budget.

A round lays prompts out in the cache as a tree: the start that they share, and then a branch for
each, with room to grow. One that outgrows its branch goes on in a later round.
"""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal

import wherry
from wherry import Tensor
from wherry.generation.steps import SIZES, Folder, Steps
from wherry.memory import format_size, parse_size
from wherry.models import LanguageModel
from wherry.models.cache import TreeCache

Finish = Literal["stop", "max_tokens", "context"]

MIB = 1 << 20
_LEAST_ROOM = 32
_LEAST_STEP = 8
# What the process gains after the check: the blocks that loading passes through, and records.
_MARGIN = 6 * MIB
# Sampling runs outside the plan, and holds this much for each token of the vocabulary.
_SAMPLING_BYTES = 32


@dataclass
class Answer:
    """`ids` holds the new tokens, without the stop token. `finish` says why they ended."""

    ids: list[int] = field(default_factory=list)
    finish: Finish | None = None


@dataclass
class _Branch:
    tokens: list[int]
    #: The length at which it ends.
    limit: int
    answer: Answer
    #: In this round: how many tokens the cache has, and how many it has room for.
    cached: int = 0
    room: int = 0
    #: From a token's position to its place in the cache.
    shift: int = 0


def _common(first: Sequence[int], second: Sequence[int]) -> int:
    different = (i for i, (a, b) in enumerate(zip(first, second, strict=False)) if a != b)
    return next(different, min(len(first), len(second)))


class Answerer:
    """Keeps its plans and its cache between calls, so make a new one if the weights change.

    `memory` and `offload` are those of `to_static`. `batch` is the most prompts in a round.
    """

    def __init__(
        self,
        model: LanguageModel,
        *,
        memory: int | str | None = None,
        offload: Folder | None = None,
        batch: int = 32,
    ) -> None:
        if not model.causal or model.config.head.kind != "generate":
            raise ValueError(f"this {model.config.family} model does not generate text")
        self.model, self._offload = model, None if offload is None else os.fspath(offload)
        self.memory = None if memory is None else parse_size(memory)
        self._recurrent = not all(own.attends for own in model.config.per_layer)
        # A recurrent layer keeps one state, so its prompts take turns.
        self._batch = 1 if self._recurrent else max(1, batch)
        self._margin = _MARGIN + (_SAMPLING_BYTES * model.config.vocab_size if batch == 1 else 0)
        self._long_after = model.config.rope and model.config.rope.long_after
        self._steps: Steps | None = None
        #: The tokens at the start of the cache; or those after which its states were saved.
        self._held: list[int] = []
        self._longest = 0

    def reserve(self, length: int, wanted: int = 0) -> None:
        """Makes room for a prompt and its answer of `length` tokens, or raises BudgetError.

        It reads no weight, so the model may still be an outline.
        """
        length = min(length, self.model.config.context)
        if self._steps is not None and self._steps.cache.capacity >= length:
            return
        # A chat that has outgrown one cache will go on growing.
        wanted = max(wanted, 2 * self._steps.cache.capacity if self._steps else 0)
        self._steps, self._held = None, []
        wherry.memory.trim()
        free = wherry.memory.available()
        if self.memory is not None:
            free = self.memory - wherry.memory.resident()
        wanted = min(
            max(wanted, length + (self._batch - 1) * min(length, 4 * _LEAST_ROOM)),
            free // 2 // TreeCache.bytes_a_token(self.model.config),
        )
        largest, batch = SIZES[-1], self._batch
        while True:
            # Whole multiples let later calls find the same plans.
            capacity = -(-max(length, wanted) // 64) * 64
            steps = Steps(self.model, capacity, batch, largest, self.memory, self._offload)
            try:
                if self.memory is not None:
                    steps.check(self.memory - self._margin)
            except wherry.BudgetError as error:
                if wanted <= length and largest == _LEAST_STEP:
                    raise self._refusal(error, length, steps.cache.saved_bytes) from None
                wanted, largest = wanted // 2, max(_LEAST_STEP, largest // 4)
                batch = min(batch, largest) if wanted > length else 1
            else:
                self._steps = steps
                return

    def answer(
        self, prompts: Sequence[Sequence[int]], stop_ids: Collection[int], max_tokens: int
    ) -> list[Answer]:
        """The likeliest token each time, for each prompt."""
        answers = [Answer() for _ in prompts]
        deque(self.run(prompts, answers, stop_ids, max_tokens), maxlen=0)
        return answers

    def run(
        self,
        prompts: Sequence[Sequence[int]],
        answers: Sequence[Answer],
        stop_ids: Collection[int],
        max_tokens: int,
        choose: Callable[[Tensor], int] | None = None,
    ) -> Iterator[None]:
        """Fills the answers in, and pauses after each step. `choose` needs a batch of 1."""
        context = self.model.config.context
        if choose is not None and self._batch > 1:
            raise ValueError("sampling needs an Answerer with batch=1")
        if not all(prompts):
            raise ValueError("a prompt has no tokens")
        branches = [
            _Branch([*prompt], min(len(prompt) + max_tokens, context), answer)
            for prompt, answer in zip(prompts, answers, strict=True)
        ]
        # Sorting makes neighbours of the prompts that start alike.
        waiting = deque(sorted(branches, key=lambda branch: branch.tokens))
        if len(waiting) > 1:
            usual = _common(waiting[0].tokens, waiting[-1].tokens)
            own = sum(len(b.tokens) - usual for b in branches) // len(branches)
            wanted = usual + self._batch * (own + min(max_tokens, 2 * _LEAST_ROOM))
        else:
            usual = wanted = 0
        longest = max((len(branch.tokens) for branch in branches), default=0)
        while waiting:
            if len(waiting[0].tokens) >= waiting[0].limit:
                answer = waiting.popleft().answer
                answer.finish = "max_tokens" if len(answer.ids) == max_tokens else "context"
                continue
            first = waiting[0]
            ahead = min(first.limit - len(first.tokens), max(1024, len(first.tokens)))
            least = len(first.tokens) + (ahead if self.memory is None else min(ahead, _LEAST_ROOM))
            self.reserve(max(least, longest + 1), max(wanted, len(first.tokens) + ahead))
            group, shared = self._next_round(waiting, usual)
            yield from self._round(group, shared, stop_ids, choose)
            self._longest = max(self._longest, *(len(branch.answer.ids) for branch in group))
            waiting.extendleft(b for b in reversed(group) if b.answer.finish is None)

    def _is_long(self, branch: _Branch) -> bool:
        return bool(self._long_after and len(branch.tokens) > self._long_after)

    def _next_round(self, waiting: deque[_Branch], usual: int) -> tuple[list[_Branch], int]:
        """The prompts that fit together, and how many tokens they share."""
        assert self._steps is not None
        capacity, expected = self._steps.cache.capacity, max(_LEAST_ROOM, self._longest + 1)

        def needed(branch: _Branch) -> int:
            return min(branch.limit, len(branch.tokens) + expected)

        group = [waiting.popleft()]
        # A prompt's last token is always run, since its logits are wanted.
        shared, total = len(group[0].tokens) - 1, needed(group[0])
        while waiting and len(group) < self._steps.batch:
            other = waiting[0]
            common = min(shared, _common(group[0].tokens, other.tokens), len(other.tokens) - 1)
            fits = total + needed(other) - len(group) * common <= capacity
            alike = self._is_long(other) == self._is_long(group[0])
            if not (fits and alike and len(other.tokens) < other.limit):
                break
            group.append(waiting.popleft())
            shared, total = common, total + needed(other)
        spare = (capacity - total + (len(group) - 1) * shared) // len(group)
        for branch in group:
            branch.room = min(branch.limit, needed(branch) + spare)
            if self._long_after and not self._is_long(branch):
                # Past this, LongRoPE turns every key by other frequencies.
                branch.room = min(branch.room, self._long_after)
        return group, min(shared, usual) if self._recurrent and usual else shared

    def _lay_out(self, group: list[_Branch], shared: int) -> int:
        """Returns how many of the shared tokens the cache has already."""
        assert self._steps is not None
        self._steps.start()
        cache, long = self._steps.cache, self._is_long(group[0])
        kept = min(shared, _common(self._held, group[0].tokens)) if long == cache.long else 0
        if self._recurrent:
            kept = kept if kept == len(self._held) else 0
            cache.restore(saved=kept > 0)
        self._held, cache.long = self._held[:kept], long
        start = shared
        for branch in group:
            branch.cached, branch.shift = shared, start - shared
            start += branch.room - shared
        cache.lay_out(shared, [branch.room - shared for branch in group])
        return kept

    def _round(
        self,
        group: list[_Branch],
        shared: int,
        stop_ids: Collection[int],
        choose: Callable[[Tensor], int] | None,
    ) -> Iterator[None]:
        steps = self._steps
        assert steps is not None
        # The first branch follows the shared tokens in the cache, so it runs them as its own.
        group[0].cached = self._lay_out(group, shared)
        live = group
        while live:
            waiting = sum(len(branch.tokens) - branch.cached for branch in live)
            if in_shared := self._recurrent and group[0].cached < shared:
                waiting = shared - group[0].cached
            left = steps.takes(waiting)
            tokens: list[int] = []
            positions: list[int] = []
            places: list[int] = []
            ready = {}
            for branch in live:
                new = range(branch.cached, min(len(branch.tokens), branch.cached + left))
                tokens += branch.tokens[new.start : new.stop]
                positions += new
                places += range(new.start + branch.shift, new.stop + branch.shift)
                branch.cached, left = new.stop, left - len(new)
                if new and new.stop == len(branch.tokens):
                    ready[len(tokens) - 1] = branch
            outputs = steps.run(tokens, positions, places, [*ready])
            if not self._recurrent:
                self._held += group[0].tokens[len(self._held) : group[0].cached]
            elif in_shared and group[0].cached == shared:
                steps.cache.save()
                self._held = group[0].tokens[:shared]
            for branch, token in zip(ready.values(), outputs.likeliest(len(ready)), strict=True):
                if choose is not None and outputs.logits is not None:
                    token = choose(outputs.logits)
                if token in stop_ids:
                    branch.answer.finish = "stop"
                else:
                    branch.answer.ids.append(token)
                    branch.tokens.append(token)
            live = [
                b
                for b in live
                if not b.answer.finish and len(b.tokens) < b.limit and len(b.tokens) <= b.room
            ]
            yield

    def _refusal(self, error: wherry.BudgetError, length: int, more: int) -> wherry.BudgetError:
        assert self.memory is not None
        least = max(error.minimum_bytes + more + self._margin, wherry.memory.resident_peak())
        least = (least // MIB + 2) * MIB
        ways = [f"--memory {least // MIB}MiB", "a smaller --max-tokens"]
        ways += ["--offload DIR, to read the weights from disk"] * (self._offload is None)
        refusal = wherry.BudgetError(
            f"generating up to {length:,} tokens, with the prompt, needs at least "
            f"{format_size(least)}, and the budget is {format_size(self.memory)}.\n"
            f"{''.join(str(error).splitlines()[1:2])}\n  Try one of:\n    " + "\n    ".join(ways)
        )
        refusal.minimum_bytes = least
        return refusal
