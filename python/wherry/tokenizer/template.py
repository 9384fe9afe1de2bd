"""Renders chat templates. They come from strangers, so they run sandboxed and with a step limit."""

import datetime
import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NoReturn

import jinja2
from jinja2 import nodes
from jinja2.ext import Extension, loopcontrols
from jinja2.parser import Parser
from jinja2.runtime import Context
from jinja2.sandbox import ImmutableSandboxedEnvironment

MAX_STEPS = 500_000
MAX_CHARS = 1 << 24


class TemplateError(ValueError):
    """A chat template is malformed, or refuses a conversation."""


class _GenerationTag(Extension):
    """Accepts transformers' `{% generation %}` blocks, which change no text."""

    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: Parser) -> list[nodes.Node]:
        next(parser.stream)
        return parser.parse_statements(("name:endgeneration",), drop_needle=True)


def _refuse(message: str) -> NoReturn:
    raise TemplateError(message)


def _to_json(value: object, ensure_ascii: bool = False, **options: Any) -> str:
    # Jinja's own filter escapes HTML, which the models were not trained on.
    return json.dumps(value, ensure_ascii=ensure_ascii, **options)


class _Sandbox(ImmutableSandboxedEnvironment):
    intercepted_binops = frozenset({"*", "**"})
    steps = 0

    def _step(self) -> None:
        self.steps += 1
        if self.steps > MAX_STEPS:
            _refuse(f"it takes more than {MAX_STEPS:,} steps")

    def counted(self, items: Iterable[object]) -> Iterator[object]:
        for item in items:
            self._step()
            yield item

    def call(self, context: Context, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        self._step()
        return super().call(context, function, *args, **kwargs)

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        sizes = [len(x) if isinstance(x, str | list | tuple) else abs(x) for x in (left, right)]
        if sizes[0] * sizes[1] > MAX_CHARS or (operator == "**" and sizes[1] > 64):
            _refuse(f"the result of {operator} is too large")
        return super().call_binop(context, operator, left, right)


def compile_template(source: str, today: datetime.date) -> Callable[[Mapping[str, object]], str]:
    """A function from a template's variables to its text, with transformers' dialect of Jinja."""
    sandbox = _Sandbox(
        trim_blocks=True, lstrip_blocks=True, extensions=[_GenerationTag, loopcontrols]
    )
    sandbox.filters.update(tojson=_to_json, _counted=sandbox.counted)
    sandbox.globals.update(raise_exception=_refuse, strftime_now=today.strftime)
    try:
        tree = sandbox.parse(source)
        for loop in list(tree.find_all(nodes.For)):
            loop.iter = nodes.Filter(loop.iter, "_counted", [], [], None, None, lineno=loop.lineno)
        tree.set_environment(sandbox)
        template = sandbox.from_string(tree)
    except (jinja2.TemplateError, RecursionError, SyntaxError) as error:
        raise TemplateError(f"the model's chat template is malformed: {error}") from None

    def render(variables: Mapping[str, object]) -> str:
        sandbox.steps = size = 0
        parts = []
        try:
            for part in template.generate(variables):
                parts.append(part)
                size += len(part)
                if size > MAX_CHARS:
                    _refuse(f"it writes more than {MAX_CHARS:,} characters")
        except Exception as error:  # A template can provoke any built-in exception.
            raise TemplateError(f"the model's chat template failed: {error}") from None
        return "".join(parts)

    return render
