"""The generation loop."""

import random
from collections.abc import Callable, Iterator, Sequence
from typing import Literal

import wherry
from wherry import Tensor
from wherry.generation.pieces import StopFinder, decode_stream
from wherry.generation.sampling import Sampling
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
        self.finish: Literal["stop", "max_tokens", "context"] | None = None
        self._pieces: Iterator[str] = iter(())

    def __iter__(self) -> "Generation":
        return self

    def __next__(self) -> str:
        return next(self._pieces)


def _prompt_ids(
    model: LanguageModel, tokenizer: Tokenizer, prompt: str | Sequence[Message]
) -> list[int]:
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
    if len(ids) >= model.config.context:
        raise ValueError(
            f"the prompt has {len(ids):,} tokens, which leaves no room for more in the model's "
            f"{model.config.context:,} positions"
        )
    return ids


def _reader(
    model: LanguageModel, wrap: Callable[[Forward], Forward] | None
) -> Callable[[list[int]], Tensor]:
    """A function that feeds the model more tokens, and gives the logits of the next."""
    cache = KVCache()

    def last_logits(tokens: Tensor) -> Tensor:
        return model.head(model.hidden(tokens, cache)[:, -1])

    forward = last_logits if wrap is None else wrap(last_logits)

    def read(ids: list[int]) -> Tensor:
        training = [module for module in model.modules() if module.training]
        try:
            for module in training:
                module.training = False
            with wherry.no_grad():
                for first in range(0, len(ids), _PREFILL):
                    logits = forward(wherry.tensor([ids[first : first + _PREFILL]]))
            return logits[0].float()
        finally:
            for module in training:
                module.training = True

    return read


def generate(
    model: LanguageModel,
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
) -> Generation:
    """The answer to a chat, or the continuation of a text: `"".join(generate(...))`.

    A string is the user's message if the model has a chat template, unless `raw`. Sampling
    settings that are not given are the model's own. wherry's random stream is left alone. `wrap`
    transforms the forward function, as `lambda f: wherry.to_static(f, memory="1GiB")` does.
    """
    if max_tokens < 0:
        raise ValueError(f"max_tokens must be 0 or more, not {max_tokens}")
    if isinstance(prompt, str) and tokenizer.template is not None and not raw:
        prompt = [{"role": "user", "content": prompt}]
    ids = _prompt_ids(model, tokenizer, prompt)
    sampling = Sampling.of(
        tokenizer.settings.generation,
        temperature=temperature,
        top_k=top_k,
        top_p=top_p,
        repetition_penalty=repetition_penalty,
    )
    stop_ids, finder = tokenizer.stop_ids, StopFinder([stop] if isinstance(stop, str) else stop)
    result = Generation()

    def tokens() -> Iterator[int]:
        read, generator = _reader(model, wrap), random.Random(seed)
        new, seen = ids, set(ids)
        for _ in range(min(max_tokens, model.config.context - len(ids))):
            token = sampling.choose(read(new), seen, generator)
            if token in stop_ids:
                result.finish = "stop"
                return
            result.ids.append(token)
            seen.add(token)
            new = [token]
            yield token
        result.finish = "max_tokens" if len(result.ids) == max_tokens else "context"

    def pieces() -> Iterator[str]:
        answer = not isinstance(prompt, str)
        texts = finder.cut(decode_stream(tokenizer, tokens(), [] if answer else ids))
        for number, text in enumerate(texts):
            # After a header such as "Assistant:", the space is the template's.
            yield text.removeprefix(" ") if answer and number == 0 else text
        if finder.found:
            result.finish = "stop"

    result._pieces = pieces()
    return result
