"""`wherry export`."""

from __future__ import annotations

import argparse
import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from wherry._io.terminal import printable

if TYPE_CHECKING:
    from wherry.export import Exported


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="DIR", help="a model or an adapter, such as --out; or a hub name")
    add("--gguf", required=True, metavar="FILE", help="what to write; a Modelfile goes beside it")
    add("--adapter", action="store_true", help="write the adapter alone, to run on its base")
    add("--quantize", choices=("q8_0", "q4_0"), type=str.lower, help="write a smaller file")
    add(
        "--base",
        metavar="MODEL",
        help="the model before tuning, to measure what --quantize erases (default: the run's own)",
    )


def _trained_from(folder: Path) -> str | None:
    """The model that the run in this folder started from."""
    from wherry._io.files import read_json
    from wherry.finetune import config_file
    from wherry.finetune.output.folder import OPTIONS

    name = None
    if (adapter := folder / "adapter" / "adapter_config.json").is_file():
        name = read_json(adapter).get("base_model_name_or_path")
    elif (folder / OPTIONS).is_file():
        name = config_file.read(folder / OPTIONS).get("model")
    return name if isinstance(name, str) else None


def _rounding(result: Exported, quantize: str | None) -> None:
    survival = result.survival
    if not survival:
        return
    print(
        f"rounding keeps {survival.kept:.0%} of the update, "
        f"and adds noise of {survival.noise:.2g} times its size"
    )
    if survival.at_risk:
        safer = "--adapter" + ", or --quantize q8_0" * (quantize == "q4_0")
        result.notes.append(
            f"rounding {'erased part of' if survival.kept < 0.9 else 'is larger than'} what was "
            f"trained. Score the file with `wherry eval --model {shlex.quote(str(result.file))}`; "
            f"if it is worse, use {safer}."
        )


def run(args: argparse.Namespace) -> int:
    from wherry.export import export

    base = args.base or (_trained_from(Path(args.model)) if args.quantize else None)
    result = export(args.model, args.gguf, adapter=args.adapter, quantize=args.quantize, base=base)
    for path in result.written:
        size = f" ({path.stat().st_size / 2**20:,.1f} MiB)" if path.suffix == ".gguf" else ""
        print(printable(f"wrote {path}{size}"))
    _rounding(result, args.quantize)
    create = ["ollama", "create", "my-model", "-f", str(result.modelfile)]
    print(printable(f"  llama.cpp: llama-cli {shlex.join(result.llama_cpp_flags)}"))
    print(printable(f"  Ollama:    {shlex.join(create)}"))
    if result.context:
        result.notes.append(
            f"with a context of over {result.context:,} tokens, llama.cpp computes this model "
            "differently than it was trained"
        )
    for note in result.notes:
        print(printable(f"wherry: {note}"), file=sys.stderr)
    return 0
