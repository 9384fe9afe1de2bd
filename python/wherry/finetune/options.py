"""What the user asked for. Imports nothing of wherry, so that `--help` is quick.

An option is one field. Its flag, its help and its check follow from that.
"""

# ruff: noqa: RUF009
from __future__ import annotations

import codecs
import math
import os
import pkgutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import Field, dataclass, field, fields, replace
from pathlib import Path
from typing import Any, ClassVar, Self

PathArgument = str | os.PathLike[str]

DEFAULT_MODEL = "distilbert/distilgpt2"
MOST_STEPS = 10**9
MOST_PARTS = 1024
RUN_MARKER = "wherry.json"
"""The file that marks a folder as the output of a run."""


class DataError(ValueError):
    """Training data that cannot be read. The message gives the place and the cause."""


@dataclass(frozen=True)
class Kind:
    """The values that an option takes, and how to read one from a word of the command line."""

    metavar: str
    expected: str
    accepts: Callable[[Any], bool]
    parse: Callable[[str], Any] = str
    #: Whether the flag takes several words.
    listed: bool = False


def whole(least: int, most: int = MOST_STEPS, metavar: str = "N") -> Kind:
    def accepts(value: Any) -> bool:
        return isinstance(value, int) and not isinstance(value, bool) and least <= value <= most

    return Kind(metavar, f"a whole number from {least} to {most}", accepts, int)


def amount(limit: float = math.inf, metavar: str = "X") -> Kind:
    expected = "at least 0 and " + ("finite" if limit == math.inf else f"below {limit}")
    return Kind(metavar, expected, lambda x: isinstance(x, int | float) and 0 <= x < limit, float)


def choice(*names: str) -> Kind:
    expected = " or ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
    return Kind("|".join(names), expected, lambda name: name in names)


def text(metavar: str) -> Kind:
    return Kind(metavar, "a text", lambda value: isinstance(value, str))


def path(metavar: str) -> Kind:
    def accepts(value: Any) -> bool:
        return isinstance(value, str | os.PathLike) and value != ""

    # A shell leaves the ~ of --out=~/mine as it is.
    return Kind(metavar, "a path that is not empty", accepts, os.path.expanduser)


def several(kind: Kind) -> Kind:
    def accepts(value: Any) -> bool:
        return kind.accepts(value) or (
            isinstance(value, Sequence) and all(map(kind.accepts, value))
        )

    return Kind(kind.metavar, f"{kind.expected}, or a list of them", accepts, kind.parse, True)


SWITCH = Kind("", "true or false", lambda value: value in (True, False))
SIZE = Kind("SIZE", "a size such as 2GiB", lambda value: isinstance(value, str | int | float))
_TASKS = [
    module.name
    for module in pkgutil.iter_modules([str(Path(__file__).with_name("tasks"))])
    if module.name != "base" and not module.name.startswith("_")
]


def _seconds(duration: Any) -> float:
    """NaN for what is no duration."""
    import pytimeparse2

    seconds = pytimeparse2.parse(duration) if isinstance(duration, str) else duration
    return float(seconds) if isinstance(seconds, int | float) else math.nan


# Nobody can tell whether 1:30 means an hour and a half.
_DURATION = Kind(
    "DURATION",
    "a time such as 90s, 45m or 1h30m",
    lambda value: 0 < _seconds(value) < math.inf and str(value).count(":") != 1,
)
_DELIMITER = Kind(
    "CHAR",
    "one character or 'tab'",
    lambda value: isinstance(value, str) and len(value) == 1 and value not in '"\r\n',
    lambda word: "\t" if word in ("tab", "\\t") else word,
)


class _Default:
    """Marks a field's default, so that it can be told from the same value given by the user."""


class _DefaultText(_Default, str): ...


class _DefaultWhole(_Default, int): ...


class _DefaultAmount(_Default, float): ...


_MARKED: dict[type, Any] = {str: _DefaultText, int: _DefaultWhole, float: _DefaultAmount}
_EITHER = (("steps", "epochs"), ("resume", "restart"), ("held_out", "eval_data"))


def _is_given(value: Any) -> bool:
    return not (value is None or value is False or value in ((), []) or isinstance(value, _Default))


def option(
    group: str, kind: Kind, purpose: str, default: Any = None, *, otherwise: str = ""
) -> Any:
    """`otherwise` says in words what happens without the flag, where `default` cannot."""
    shown = otherwise or (default if default and kind is not SWITCH else "")
    purpose += f" (default: {shown})" if shown else ""
    default = _MARKED[type(default)](default) if type(default) in _MARKED else default
    return field(default=default, metadata={"group": group, "kind": kind, "help": purpose})


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def flagged(options: type[DataOptions] | DataOptions) -> list[Field[Any]]:
    """The fields that are flags of the command."""
    return [entry for entry in fields(options) if entry.metadata]


@dataclass(frozen=True)
class DataOptions:
    """The data flags of `wherry finetune`. With no `data`, the text is Python's own reference."""

    _error: ClassVar[type[ValueError]] = DataError

    #: A path or several. A `Job` also takes a `DataOptions` here.
    data: Any = option(
        "data", several(path("FILE")), "the files to train on, or folders of them", ()
    )
    eval_data: PathArgument | Sequence[PathArgument] = option(
        "data", several(path("FILE")), "files to hold out", (), otherwise="a share of --data"
    )
    held_out: float | None = option(
        "data",
        amount(1, "SHARE"),
        "share of --data to hold out",
        otherwise="0.05, up to 16,384 tokens",
    )
    text_column: str | None = option("data", text("NAME"), "column or key of plain text")
    prompt_column: str | None = option("data", text("NAME"), "column or key of the user's turn")
    completion_column: str | None = option("data", text("NAME"), "column or key of the answer")
    system_column: str | None = option("data", text("NAME"), "column or key of the system prompt")
    encoding: str | None = option("data", text("NAME"), "text encoding", otherwise="detected")
    delimiter: str | None = option(
        "data", _DELIMITER, "CSV separator, or 'tab'", otherwise="detected"
    )
    label_column: str | None = option("data", text("NAME"), "column or key of the class")
    system: str | None = option(
        "data", text("TEXT"), "a system prompt for the examples, and the saved model's default"
    )

    def __post_init__(self) -> None:
        for entry in flagged(self):
            value, kind = getattr(self, entry.name), entry.metadata["kind"]
            if value is entry.default or isinstance(value, DataOptions) or kind.accepts(value):
                continue
            raise self._error(f"{flag(entry.name)} must be {kind.expected}, not {value!r}")
        self._check_together()

    def _check_together(self) -> None:
        if self.held_out is not None and self.eval_data:
            raise DataError("give --held-out or --eval-data, not both")
        if (self.prompt_column is None) != (self.completion_column is None):
            raise DataError("--prompt-column and --completion-column go together")
        if self.text_column is not None and (self.prompt_column or self.system_column):
            raise DataError("--text-column cannot be combined with the other column flags")
        if self.encoding is not None:
            try:
                codecs.getincrementaldecoder(self.encoding)
                "".encode(self.encoding)
            except LookupError:
                raise DataError(f"--encoding: unknown text encoding {self.encoding!r}") from None


@dataclass(frozen=True, kw_only=True)
class Options(DataOptions):
    """The options of `wherry finetune`, under the same names. None means "choose for me"."""

    _error = ValueError

    model: PathArgument = option(
        "model",
        path("NAME_OR_FOLDER"),
        "a hub name, a folder, a GGUF file, or tiny",
        DEFAULT_MODEL,
        otherwise=f"the task's; for sft, {DEFAULT_MODEL}",
    )
    out: PathArgument = option("model", path("DIR"), "where the trained model goes", "wherry-out")
    save_dtype: str = option(
        "model",
        choice("auto", "float32", "bfloat16", "float16"),
        "the saved weights' dtype",
        "auto",
        otherwise="auto, which rounds nothing",
    )
    no_merge: bool = option("model", SWITCH, "save only the adapter, which names its base", False)
    task: str = option("model", choice(*_TASKS), "what to train the model for", "sft")
    config: PathArgument | None = option(
        "model", path("FILE"), "read options from a YAML file; flags win over it"
    )

    steps: int | None = option(
        "training", whole(0), "optimizer steps", otherwise="60 with no --data"
    )
    epochs: float | None = option(
        "training",
        amount(10**6, "N"),
        "passes over the data, in place of --steps",
        otherwise="the task's; for sft, 3",
    )
    time: str | float | None = option(
        "training", _DURATION, "fit the schedule to this much time, as in 2h"
    )
    batch: int = option(
        "training",
        whole(1, 1 << 16),
        "examples computed at once",
        8,
        otherwise="the task's; for sft, 8",
    )
    accumulate: int = option("training", whole(1, MOST_PARTS), "batches that make up one step", 1)
    length: int | None = option(
        "training",
        whole(2, 1 << 20),
        "most tokens in an example",
        otherwise="512; 128 with no --data",
    )
    lr: float | None = option(
        "training", amount(), "peak learning rate", otherwise="from the model's width"
    )
    warmup: int | None = option("training", whole(0), "steps of warm-up", otherwise="5% of them")
    clip: float = option("training", amount(), "limit on the gradient's norm; 0 for none", 1.0)
    weight_decay: float = option(
        "training", amount(), "AdamW's decay of matrices", 0.0, otherwise="0"
    )
    dropout: float | None = option(
        "training", amount(1), "dropout rate", otherwise="the model's own"
    )
    beta: float | None = option(
        "training", amount(), "how closely --task dpo keeps to the base", otherwise="0.1"
    )
    precision: str = option(
        "training",
        choice("auto", "fp32", "int16", "bf16"),
        "the products' arithmetic",
        "auto",
        otherwise="auto, which is int16 where that is faster",
    )
    optimizer: str = option(
        "training", choice("adamw", "adamw8bit"), "adamw8bit keeps a quarter of the state", "adamw"
    )
    seed: int = option(
        "training", whole(0, 2**63 - 1), "seeds shuffling, dropout and adapters", 0, otherwise="0"
    )
    lora: int | None = option(
        "training", whole(1, 1 << 16, "RANK"), "train low-rank adapters, and freeze the rest"
    )
    quantize: str | None = option(
        "training", choice("q8_0", "q4_0"), "hold the frozen weights in 8 or 4 bits; needs --lora"
    )
    lora_alpha: float | None = option(
        "training", amount(), "scales adapters by X / RANK", otherwise="2 x RANK"
    )
    lora_targets: Sequence[str] | None = option(
        "training",
        several(text("NAME")),
        "layers to adapt, as in q_proj v_proj",
        otherwise="every linear layer but the head",
    )

    memory: str | int | None = option(
        "machine", SIZE, "peak of the whole process, as in 2GiB", otherwise="80% of free"
    )
    offload: PathArgument | None = option(
        "machine", path("DIR"), "keep what does not fit in memory on disk, here"
    )
    threads: int | None = option(
        "machine", whole(1, 1024), "compute threads", otherwise="the CPUs allowed"
    )

    save_every: int | None = option(
        "progress", whole(1), "save a checkpoint every N steps, and after the last"
    )
    eval_every: int | None = option(
        "progress", whole(1), "also take the held-out loss every N steps"
    )
    keep: str = option(
        "progress",
        choice("last", "best"),
        "which weights to save: best is by held-out score",
        "last",
    )
    resume: bool = option("progress", SWITCH, "go on from the checkpoint in --out", False)
    restart: bool = option(
        "progress", SWITCH, "discard an unfinished run's checkpoint in --out", False
    )
    profile: PathArgument | None = option("progress", path("FILE"), "write a trace of three steps")
    tensorboard: bool = option("progress", SWITCH, "also log to tensorboard/ in --out", False)
    #: Whether to end with a few words from the trained model.
    sample: bool = False

    def _check_together(self) -> None:
        for first, second in _EITHER:
            if _is_given(getattr(self, first)) and _is_given(getattr(self, second)):
                raise ValueError(f"give {flag(first)} or {flag(second)}, not both")
        # A file may still supply what the others need.
        if self.config is None and not self.resume:
            self._check_complete()

    def _check_complete(self) -> None:
        given, _ = self.given(), self.data_options
        if self.lora is None and given.keys() & {"lora_alpha", "lora_targets"}:
            raise ValueError("--lora-alpha and --lora-targets need --lora RANK")
        for name in ("quantize", "no_merge"):
            if self.lora is None and name in given:
                raise ValueError(f"{flag(name)} needs --lora RANK, as in --lora 16")
        if self.save_dtype != "auto" and (self.no_merge or self.quantize):
            raise ValueError(
                "--save-dtype is for merged weights, and this job saves only an adapter"
            )

    def given(self) -> dict[str, Any]:
        """The options that were not left to their defaults, by name."""
        values = {entry.name: getattr(self, entry.name) for entry in flagged(self)}
        if isinstance(self.data, DataOptions):
            values |= vars(self.data_options)
        return {name: value for name, value in values.items() if _is_given(value)}

    def completed(self, others: Mapping[str, Any]) -> Self:
        """With `others` for the options that were not given, nor ruled out by one that was."""
        given = self.given()
        ruled_out = {name for pair in _EITHER if given.keys() & pair for name in pair}
        return replace(self, **{k: v for k, v in others.items() if k not in ruled_out} | given)

    def settled(self) -> Self:
        """With every default as a plain value, once nothing more will be filled in."""
        self._check_complete()
        marked = {name: value for name, value in vars(self).items() if isinstance(value, _Default)}
        return replace(self, **{k: type(v).__bases__[1](v) for k, v in marked.items()})

    @property
    def seconds(self) -> float | None:
        return None if self.time is None else _seconds(self.time)

    @property
    def data_options(self) -> DataOptions:
        own = {entry.name: getattr(self, entry.name) for entry in fields(DataOptions)}
        if not isinstance(self.data, DataOptions):
            return DataOptions(**own)
        del own["data"]
        return replace(self.data, **{k: v for k, v in own.items() if _is_given(v)})
