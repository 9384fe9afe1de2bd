"""Using a model on a file: `wherry eval` and `wherry predict`.

The functions import the engine only when they are called, so that `--help` is quick.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from wherry.finetune.events import Listener
from wherry.finetune.options import Options, PathArgument
from wherry.finetune.scoring.report import Evaluation

OPTIONS = (
    *("model", "task", "data", "text_column", "prompt_column", "completion_column"),
    *("system_column", "label_column", "system", "encoding", "delimiter"),
    *("batch", "length", "precision", "memory", "offload", "threads"),
)
"""The options of `wherry finetune` that these commands have too."""
MAX_TOKENS = 256


def _options(model: PathArgument, data: Any, more: dict[str, Any]) -> Options:
    if unknown := more.keys() - set(OPTIONS):
        raise TypeError(f"there is no option {min(unknown)!r}; there are {', '.join(OPTIONS)}")
    if not data:
        raise ValueError("--data names no file")
    return Options(model=model, data=data, **{k: v for k, v in more.items() if v is not None})


def evaluate(
    model: PathArgument,
    data: PathArgument | Sequence[PathArgument],
    *,
    listener: Listener | None = None,
    **options: Any,
) -> Evaluation:
    """The loss and the task's metrics on `data`, and the base model's if the folder names one."""
    from wherry.finetune.scoring.evaluation import evaluate

    return evaluate(_options(model, data, options), listener or Listener())


def predict(
    model: PathArgument,
    data: PathArgument | Sequence[PathArgument],
    out: PathArgument,
    *,
    max_tokens: int = MAX_TOKENS,
    listener: Listener | None = None,
    **options: Any,
) -> int:
    """Writes each row of `data` with the model's answer to `out`. Returns the number of rows."""
    from wherry.finetune.scoring.prediction import predict

    if max_tokens < 1:
        raise ValueError(f"--max-tokens must be at least 1, not {max_tokens}")
    if options.get("prompt_column") and not options.get("completion_column"):
        # The rows need no answers.
        options["text_column"] = options.pop("prompt_column")
    return predict(_options(model, data, options), out, max_tokens, listener or Listener())
