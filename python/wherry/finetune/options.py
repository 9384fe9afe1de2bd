"""What the user asked for. Imports only the standard library, so that `--help` is quick.

An option is one field. Its flag, its help and its check follow from that.
"""

# ruff: noqa: RUF009
from __future__ import annotations

import codecs
import math
import os
from collections.abc import Callable, Sequence
from dataclasses import Field, dataclass, field, fields, replace
from typing import Any, ClassVar

PathArgument = str | os.PathLike[str]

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


def whole(least: int, most: int = 10**9, metavar: str = "N") -> Kind:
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
_DELIMITER = Kind(
    "CHAR",
    "one character or 'tab'",
    lambda value: isinstance(value, str) and len(value) == 1 and value not in '"\r\n',
    lambda word: "\t" if word in ("tab", "\\t") else word,
)


def option(
    group: str, kind: Kind, purpose: str, default: Any = None, *, otherwise: str = ""
) -> Any:
    """`otherwise` says in words what happens without the flag, where `default` cannot."""
    shown = otherwise or (default if default and kind is not SWITCH else "")
    purpose += f" (default: {shown})" if shown else ""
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
        "model", path("NAME_OR_FOLDER"), "a hub name, a folder, or tiny", "distilbert/distilgpt2"
    )
    out: PathArgument = option("model", path("DIR"), "where the trained model goes", "wherry-out")

    steps: int | None = option(
        "training", whole(0), "optimizer steps", otherwise="60 with no --data"
    )
    epochs: float | None = option(
        "training", amount(10**6, "N"), "passes over the data, in place of --steps", otherwise="3"
    )
    batch: int = option("training", whole(1, 1 << 16), "examples computed at once", 8)
    accumulate: int = option("training", whole(1, 1024), "batches that make up one step", 1)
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
    precision: str = option("training", choice("fp32", "bf16"), "the products' arithmetic", "fp32")
    optimizer: str = option(
        "training", choice("adamw", "adamw8bit"), "adamw8bit keeps a quarter of the state", "adamw"
    )
    seed: int = option(
        "training", whole(0, 2**63 - 1), "seeds shuffling, dropout and adapters", 0, otherwise="0"
    )
    lora: int | None = option(
        "training", whole(1, 1 << 16, "RANK"), "train low-rank adapters, and freeze the rest"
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
    resume: bool = option("progress", SWITCH, "go on from the checkpoint in --out", False)
    restart: bool = option(
        "progress", SWITCH, "discard an unfinished run's checkpoint in --out", False
    )
    profile: PathArgument | None = option("progress", path("FILE"), "write a trace of three steps")
    tensorboard: bool = option("progress", SWITCH, "also log to tensorboard/ in --out", False)
    #: Whether to end with a few words from the trained model.
    sample: bool = False

    def _check_together(self) -> None:
        _ = self.data_options
        for first, second in (("steps", "epochs"), ("resume", "restart")):
            if self._has(first) and self._has(second):
                raise ValueError(f"give {flag(first)} or {flag(second)}, not both")
        for name in ("lora_alpha", "lora_targets"):
            if self._has(name) and self.lora is None:
                raise ValueError("--lora-alpha and --lora-targets need --lora RANK")

    def _has(self, name: str) -> bool:
        return getattr(self, name) is not None and getattr(self, name) is not False

    @property
    def data_options(self) -> DataOptions:
        own = {entry.name: getattr(self, entry.name) for entry in fields(DataOptions)}
        if not isinstance(self.data, DataOptions):
            return DataOptions(**own)
        del own["data"]
        return replace(self.data, **{k: v for k, v in own.items() if v not in (None, ())})
