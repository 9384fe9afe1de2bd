"""The generation loop."""

import random
from collections.abc import Callable, Collection, Iterator, Sequence

import wherry
from wherry import Tensor
from wherry.generation.answering import Answer, Answerer, Finish
from wherry.generation.pieces import StopFinder, decode_stream
from wherry.generation.sampling import Sampling
from wherry.generation.steps import Folder, inference
from wherry.models import KVCache, LanguageModel
from wherry.tokenizer.tokenizer import Message, Tokenizer

Forward = Callable[[Tensor], Tensor]

# A long prompt goes through in parts, so that its activations stay small.
_PREFILL = 256


class Generation:
    """An iterator over pieces of text, each computed when it is asked for.

    `ids` holds the tokens so far, without the stop token. `finish` says why they ended.
    """

    def __init__(self) -> None:
        self.ids: list[int] = []
        self.finish: Finish | None = None
        self._pieces: Iterator[str] = iter(())

    def __iter__(self) -> "Generation":
        return self

    def __next__(self) -> str:
        return next(self._pieces)


def prompt_ids(context: int, tokenizer: Tokenizer, prompt: str | Sequence[Message]) -> list[int]:
    text = prompt if isinstance(prompt, str) else tokenizer.render(prompt, prompt=True)
    try:
        text.encode()
    except UnicodeEncodeError:
        raise ValueError("the prompt is not valid UTF-8 text") from None
    ids = tokenizer.encode(text, start=isinstance(prompt, str))
    if not ids:
        start = tokenizer.eos_id if tokenizer.bos_id is None else tokenizer.bos_id
        if start is None:
            raise ValueError("the prompt is empty, and the model has no token to start from")
        ids = [start]
    if len(ids) >= context:
        raise ValueError(
            f"the prompt has {len(ids):,} tokens, which leaves no room for more in the model's "
            f"{context:,} positions"
        )
    return ids


def _wrapped(
    model: LanguageModel,
    wrap: Callable[[Forward], Forward],
    ids: list[int],
    answer: Answer,
    stop_ids: Collection[int],
    max_tokens: int,
    choose: Callable[[Tensor], int],
) -> Iterator[None]:
    """As `Answerer.run`, but calls the caller's form of the model for every step."""
    cache, new = KVCache(), ids
    forward = wrap(lambda tokens: model.head(model.hidden(tokens, cache)[:, -1]))
    for _ in range(min(max_tokens, model.config.context - len(ids))):
        with inference(model):
            for first in range(0, len(new), _PREFILL):
                logits = forward(wherry.tensor([new[first : first + _PREFILL]]))
        if (token := choose(logits[0].float())) in stop_ids:
            answer.finish = "stop"
            return
        answer.ids.append(token)
        new = [token]
        yield
    answer.finish = "max_tokens" if len(answer.ids) == max_tokens else "context"


def generate(
    model: LanguageModel | Answerer,
    tokenizer: Tokenizer,
    prompt: str | Sequence[Message],
    *,
    max_tokens: int = 256,
    temperature: float | None = None,
    top_k: int | None = None,
    top_p: float | None = None,
    repetition_penalty: float | None = None,
    seed: int | None = None,
    stop: str | Sequence[str] = (),
    raw: bool = False,
    wrap: Callable[[Forward], Forward] | None = None,
    memory: int | str | None = None,
    offload: Folder | None = None,
) -> Generation:
    """The answer to a chat, or the continuation of a text: `"".join(generate(...))`.

    A string is the user's message if the model has a chat template, unless `raw`. Sampling
    settings that are not given are the model's own. wherry's random stream is left alone.

    `memory` and `offload` are those of `to_static`. An `Answerer` with a batch of 1, in the model's
    place, has its own, and keeps its cache for a prompt that goes on from the last. `wrap`
    transforms the forward function, which then runs in Python for every token.
    """
    if max_tokens < 0:
        raise ValueError(f"max_tokens must be 0 or more, not {max_tokens}")
    if isinstance(prompt, str) and tokenizer.template is not None and not raw:
        prompt = [{"role": "user", "content": prompt}]
    answerer = model
    if not isinstance(answerer, Answerer):
        answerer = Answerer(answerer, memory=memory, offload=offload, batch=1)
    ids = prompt_ids(answerer.model.config.context, tokenizer, prompt)
    sampling = Sampling.of(
        tokenizer.settings.generation,
        temperature=temperature,
        top_k=top_k,
        top_p=top_p,
        repetition_penalty=repetition_penalty,
    )
    stop_ids, finder = tokenizer.stop_ids, StopFinder([stop] if isinstance(stop, str) else stop)
    result = Generation()

    answer, generator, seen = Answer(result.ids), random.Random(seed), set(ids)

    def choose(logits: Tensor) -> int:
        seen.update(answer.ids[-1:])
        return sampling.choose(logits, seen, generator)

    if wrap is not None:
        steps = _wrapped(answerer.model, wrap, ids, answer, stop_ids, max_tokens, choose)
    else:
        if answerer.memory is not None:
            answerer.reserve(len(ids) + max_tokens)
        plain = sampling.is_greedy and sampling.repetition_penalty == 1
        steps = answerer.run([ids], [answer], stop_ids, max_tokens, None if plain else choose)

    def tokens() -> Iterator[int]:
        given = 0
        for _ in steps:
            yield from answer.ids[given:]
            given = len(answer.ids)
        result.finish = answer.finish

    def pieces() -> Iterator[str]:
        is_chat = not isinstance(prompt, str)
        texts = finder.cut(decode_stream(tokenizer, tokens(), [] if is_chat else ids))
        for number, text in enumerate(texts):
            # After a header such as "Assistant:", the space is the template's.
            yield text.removeprefix(" ") if is_chat and number == 0 else text
        if finder.found:
            result.finish = "stop"

    result._pieces = pieces()
    return result
