"""The `Tokenizer` class. Libraries load on first use, since they count against a memory budget."""

import ctypes
import datetime
import functools
import os
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from wherry.models.byte_level import byte_tokenizer_files
from wherry.models.folder import TOKENIZER_FILES
from wherry.models.system_prompt import with_default_system

from .settings import MORE_TEMPLATES, Files, read_settings
from .stream import encode_stream

Message = Mapping[str, Any]

MARK = "\ue000wherry\ue001"
"""Stands in for an answer, to see where a template puts it. Private-use characters enclose it."""

_PLAIN_TEMPLATE = (
    "{% for message in messages %}"
    "{{ message['role'] | capitalize + ': ' + message['content'] }}"
    "{{ (eos_token if message['role'] == 'assistant' else '') + '\\n' }}"
    "{% endfor %}"
    "{% if add_generation_prompt %}{{ 'Assistant:' }}{% endif %}"
)


class Tokenizer:
    """The tokenizer, chat template and generation settings in a model folder.

    Some templates write the date into every chat. It is `today`, so that a run which resumes on
    another day can get the tokens it began with.
    """

    def __init__(
        self, folder: str | os.PathLike[str] | Files, today: datetime.date | None = None
    ) -> None:
        if isinstance(folder, Mapping):
            self._files = dict(folder)
        else:
            more = (MORE_TEMPLATES + p.name for p in Path(folder, MORE_TEMPLATES).glob("*.jinja"))
            paths = {name: Path(folder, name) for name in (*TOKENIZER_FILES, *more, "config.json")}
            self._files = {name: path for name, path in paths.items() if path.is_file()}
        if "tokenizer.json" not in self._files and {"vocab.json", "merges.txt"} - {*self._files}:
            raise FileNotFoundError(
                f"{folder} has no tokenizer.json. transformers can write one: "
                "AutoTokenizer.from_pretrained(source).save_pretrained(folder)"
            )
        self.today = today or datetime.date.today()
        self.settings = read_settings(self._files)
        self._renderers: dict[str, Callable[[Mapping[str, object]], str]] = {}

    @staticmethod
    def of_bytes() -> "Tokenizer":
        """A tokenizer of 256 bytes and three control tokens, with a ChatML template."""
        return Tokenizer(byte_tokenizer_files())

    @functools.cached_property
    def _loaded(self) -> tuple[Any, list[int], Any]:
        from .backend import load_backend

        return load_backend(self._files, self.settings)

    @property
    def backend(self) -> Any:
        """The `tokenizers.Tokenizer`. It adds no tokens of its own."""
        return self._loaded[0]

    def release(self) -> None:
        """Give the vocabulary's memory back to the system. It loads again when needed."""
        self.__dict__.pop("_loaded", None)
        trim = getattr(ctypes.CDLL(None), "malloc_trim", None)
        if trim is not None:
            trim(0)

    @property
    def start_ids(self) -> list[int]:
        """What begins a plain text: the BOS token, for models that use one."""
        return list(self._loaded[1])

    @functools.cached_property
    def vocab_size(self) -> int:
        model_size = int(self.backend.get_vocab_size(with_added_tokens=False))
        return max([model_size, *(i + 1 for i in self.backend.get_added_tokens_decoder())])

    @functools.cached_property
    def control_tokens(self) -> dict[str, int]:
        added = self.backend.get_added_tokens_decoder()
        return {token.content: i for i, token in added.items() if token.special}

    def special_id(self, name: str) -> int | None:
        """The id of "bos_token", "pad_token" or the like, if the model has one."""
        text = self.settings.special.get(name)
        found: int | None = None if text is None else self.backend.token_to_id(text)
        return found

    @functools.cached_property
    def bos_id(self) -> int | None:
        return self.special_id("bos_token")

    @functools.cached_property
    def eos_id(self) -> int | None:
        named = self.special_id("eos_token")
        listed = (i for i in self.settings.eos_ids if 0 <= i < self.vocab_size)
        return next(listed, None) if named is None else named

    @property
    def stop_ids(self) -> frozenset[int]:
        """The tokens that end a generation."""
        found = (*self.settings.eos_ids, self.eos_id, self.turn_end[1])
        return frozenset(i for i in found if i is not None)

    def encode(self, text: str, start: bool = True) -> list[int]:
        """The ids of a text; with `start`, after those that begin a plain text."""
        return (self.start_ids if start else []) + list(self.backend.encode(text).ids)

    def wrap(self, first: Any, second: Any = None) -> Any:
        """One of the backend's encodings, or a pair, with the model's tokens such as [CLS]."""
        return self._loaded[2].process(first, second)

    def encode_stream(self, pieces: Iterable[str]) -> Iterator[list[int]]:
        """`encode("".join(pieces))` in parts, in constant memory."""
        yield self.start_ids
        yield from encode_stream(self.backend, pieces)

    def decode(self, ids: Sequence[int]) -> str:
        return str(self.backend.decode(list(ids), skip_special_tokens=False))

    @property
    def template(self) -> str | None:
        return self.settings.templates.get("default")

    def adopt_plain_template(self) -> None:
        """Give a model with no chat template one of "User:" and "Assistant:" lines, to be saved."""
        if self.eos_id is None:
            raise ValueError("the model has neither a chat template nor an end-of-text token")
        self.settings.special.setdefault("eos_token", self.backend.id_to_token(self.eos_id))
        start = "{{ bos_token }}" if self.start_ids else ""
        self._files["chat_template.jinja"] = source = start + _PLAIN_TEMPLATE
        self.settings.templates["default"] = source
        self.__dict__.pop("turn_end", None)

    def adopt_default_system(self, text: str) -> None:
        """Make this the system prompt of chats that have none, here and wherever it is saved."""
        templates = self.settings.templates
        if not templates:
            raise ValueError("the model has no chat template, so it takes no system prompt")
        for name, source in templates.items():
            templates[name] = with_default_system(source, text)
            file = MORE_TEMPLATES + name if name != "default" else "chat_template"
            if name.isidentifier():
                self._files[f"{file}.jinja"] = templates[name]
        self._renderers.clear()

    def render(
        self, messages: Sequence[Message], *, prompt: bool = False, tools: object = None
    ) -> str:
        """A chat as text. With `prompt`, the text goes on to where the assistant would answer."""
        templates = self.settings.templates
        if not templates:
            raise ValueError("the model has no chat template")
        name = "tool_use" if tools and "tool_use" in templates else "default"
        if name not in self._renderers:
            from .template import compile_template

            self._renderers[name] = compile_template(templates[name], self.today)
        chat = {"messages": messages, "tools": tools, "add_generation_prompt": prompt}
        return self._renderers[name]({**self.settings.special, "documents": None, **chat})

    def render_answered(self, messages: Sequence[Message], *, tools: object = None) -> str:
        """As `render`, but the last answer follows just what it would be generated from."""
        text = self.render(messages, tools=tools)
        if len(messages) < 2 or messages[-1]["role"] != "assistant" or not self._forgets_system:
            return text
        marked = [*messages[:-1], {"role": "assistant", "content": MARK}]
        before = self.render(marked, tools=tools).partition(MARK)[0].rstrip()
        asked = self.render(messages[:-1], prompt=True, tools=tools)
        return asked + text[len(before) :] if text.startswith(before) else text

    @functools.cached_property
    def _forgets_system(self) -> bool:
        """Mistral's templates write the system prompt only while a chat ends with the user."""
        chat = [{"role": "system", "content": MARK}, {"role": "user", "content": "?"}]
        try:
            answered = self.render([*chat, {"role": "assistant", "content": "!"}])
            return MARK not in answered and MARK in self.render(chat, prompt=True)
        except ValueError:
            return False

    @functools.cached_property
    def turn_end(self) -> tuple[str, int | None]:
        """What the template writes after an answer, up to its stop token; and that token."""
        if self.template is None:
            return "", None
        chat = [{"role": "user", "content": "?"}, {"role": "assistant", "content": MARK}]
        try:
            text = self.render(chat)
        except ValueError:
            text = self.render([{"role": "system", "content": "?"}, *chat])
        tail = text.partition(MARK)[2]
        encoding = self.backend.encode(tail)
        added = self.backend.get_added_tokens_decoder()
        for wanted in ({*self.control_tokens.values(), *self.settings.eos_ids}, added):
            for token, (_, end) in zip(encoding.ids, encoding.offsets, strict=True):
                if token in wanted:
                    return tail[:end], token
        return tail, None

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write the tokenizer's files, the template and the generation config as they came."""
        more = (name for name in self._files if name.startswith(MORE_TEMPLATES))
        for name in (*TOKENIZER_FILES, *more):
            source, target = self._files.get(name), Path(folder, name)
            target.parent.mkdir(parents=True, exist_ok=True)
            if isinstance(source, str):
                target.write_text(source, "utf-8")
            elif source is not None and not (target.exists() and target.samefile(source)):
                shutil.copyfile(source, target)
