"""Renders chat templates. They come from strangers, so they run sandboxed, and within limits."""

import contextlib
import datetime
import json
import resource
import threading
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
MAX_BYTES = 12 << 20
"""What a template may allocate, apart from `_COPIES` of the chat itself."""
_COPIES = 48


class TemplateError(ValueError):
    """A chat template is malformed, or refuses a conversation."""


@contextlib.contextmanager
def _memory_limit(allowed: int) -> Iterator[None]:
    """Has the system refuse more memory, since padding, joins and formats can all ask for any."""
    soft, hard = resource.getrlimit(resource.RLIMIT_AS)
    with open("/proc/self/statm", "rb", buffering=0) as sizes:
        limit = int(sizes.read(64).split()[0]) * resource.getpagesize() + allowed
    # The limit holds for the whole process, and must not fail the work of another thread.
    alone = all(t.daemon or t is threading.current_thread() for t in threading.enumerate())
    try:
        if alone and (soft == resource.RLIM_INFINITY or limit < soft):
            resource.setrlimit(resource.RLIMIT_AS, (limit, hard))
        try:
            yield
        finally:
            resource.setrlimit(resource.RLIMIT_AS, (soft, hard))
    except MemoryError:
        _refuse(f"it takes more than {allowed >> 20} MiB of memory")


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
        # Compiling evaluates the expressions that are constant.
        with _memory_limit(2 * MAX_BYTES):
            template = sandbox.from_string(tree)
    except (TemplateError, jinja2.TemplateError, RecursionError, SyntaxError) as error:
        raise TemplateError(f"the model's chat template is malformed: {error}") from None

    def render(variables: Mapping[str, object]) -> str:
        sandbox.steps = size = 0
        parts = []
        try:
            with _memory_limit(MAX_BYTES + _COPIES * len(str(variables))):
                for part in template.generate(variables):
                    parts.append(part)
                    size += len(part)
                    if size > MAX_CHARS:
                        _refuse(f"it writes more than {MAX_CHARS:,} characters")
                return "".join(parts)
        except Exception as error:  # A template can provoke any built-in exception.
            raise TemplateError(f"the model's chat template failed: {error}") from None

    return render
