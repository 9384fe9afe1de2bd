"""Which files to train on, and how to read them. Imports only the standard library."""

import argparse
import codecs
import dataclasses
import os
from collections.abc import Sequence

PathArgument = str | os.PathLike[str]

RUN_MARKER = "wherry.json"
"""The file that marks a folder as the output of a run."""


class DataError(ValueError):
    """Training data that cannot be read. The message gives the place and the cause."""


@dataclasses.dataclass(frozen=True)
class DataOptions:
    """The data flags of `wherry finetune`. With no `data`, the text is Python's own reference."""

    data: PathArgument | Sequence[PathArgument] = ()
    eval_data: PathArgument | Sequence[PathArgument] = ()
    held_out: float | None = None
    text_column: str | None = None
    prompt_column: str | None = None
    completion_column: str | None = None
    system_column: str | None = None
    encoding: str | None = None
    delimiter: str | None = None

    def __post_init__(self) -> None:
        if self.held_out is not None and not 0 <= self.held_out < 1:
            raise DataError(f"--held-out must be at least 0 and below 1, got {self.held_out}")
        if self.held_out is not None and self.eval_data:
            raise DataError("give --held-out or --eval-data, not both")
        if (self.prompt_column is None) != (self.completion_column is None):
            raise DataError("--prompt-column and --completion-column go together")
        if self.text_column is not None and (self.prompt_column or self.system_column):
            raise DataError("--text-column cannot be combined with the other column flags")
        if self.delimiter is not None and (len(self.delimiter) != 1 or self.delimiter in '"\r\n'):
            raise DataError(f"--delimiter must be one character or 'tab', got {self.delimiter!r}")
        if self.encoding is not None:
            try:
                codecs.getincrementaldecoder(self.encoding)
                "".encode(self.encoding)
            except LookupError:
                raise DataError(f"--encoding: unknown text encoding {self.encoding!r}") from None


def add_data_arguments(parser: argparse.ArgumentParser) -> None:
    """Add one flag for each field of `DataOptions`."""
    group = parser.add_argument_group("data")
    for flag, purpose in (
        ("--data", "text, JSONL, JSON, CSV, TSV or Parquet files, or folders of them"),
        ("--eval-data", "files for the held-out loss (default: a share of --data)"),
    ):
        group.add_argument(
            flag, nargs="+", action="extend", type=os.path.expanduser, metavar="FILE", help=purpose
        )
    group.add_argument(
        "--held-out",
        type=float,
        metavar="SHARE",
        help="share of --data kept for the held-out loss (default: 0.05, up to 16,384 tokens)",
    )
    for name, purpose in (
        ("text", "plain text"),
        ("prompt", "the user's turn"),
        ("completion", "the answer to learn"),
        ("system", "the system prompt"),
    ):
        group.add_argument(f"--{name}-column", metavar="NAME", help=f"column or key of {purpose}")
    group.add_argument("--encoding", metavar="NAME", help="text encoding (default: detected)")
    group.add_argument(
        "--delimiter",
        type=lambda text: "\t" if text in ("tab", "\\t") else text,
        metavar="CHAR",
        help="CSV separator, or 'tab' (default: detected)",
    )


def data_options(args: argparse.Namespace) -> DataOptions:
    """Collect the flags that `add_data_arguments` added."""
    values = {field.name: getattr(args, field.name) for field in dataclasses.fields(DataOptions)}
    for name in ("data", "eval_data"):
        values[name] = tuple(values[name] or ())
    return DataOptions(**values)
