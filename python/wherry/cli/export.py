"""`wherry export`."""

from __future__ import annotations

import argparse
import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING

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
    import yaml

    from wherry._io.files import read_json
    from wherry.finetune.output.folder import OPTIONS

    if (adapter := folder / "adapter" / "adapter_config.json").is_file():
        name = read_json(adapter).get("base_model_name_or_path")
    elif (folder / OPTIONS).is_file():
        try:
            name = yaml.safe_load((folder / OPTIONS).read_bytes())["model"]
        except (yaml.YAMLError, KeyError, TypeError):
            return None
    else:
        return None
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
            f"rounding {'erased much of' if survival.kept < 0.9 else 'is larger than'} what was "
            f"trained. Score the file with `wherry eval --model {shlex.quote(str(result.file))}`; "
            f"if it is worse, use {safer}."
        )


def run(args: argparse.Namespace) -> int:
    from wherry.export import export

    base = args.base or (_trained_from(Path(args.model)) if args.quantize else None)
    result = export(args.model, args.gguf, adapter=args.adapter, quantize=args.quantize, base=base)
    for path in result.written:
        size = f" ({path.stat().st_size / 2**20:,.1f} MiB)" if path.suffix == ".gguf" else ""
        print(f"wrote {path}{size}")
    _rounding(result, args.quantize)
    command: list[object] = ["llama-cli", "-m", result.base or result.file]
    command += ["--lora", result.file] if result.base else []
    command += ["--chat-template-file", result.template] if result.template else []
    command += ["--temp", f"{result.temperature:g}"] if result.base else []
    command += ["-c", result.context] if result.context else []
    print(f"  llama.cpp: {shlex.join(map(str, command))}")
    print(f"  Ollama:    ollama create my-model -f {shlex.quote(str(result.modelfile))}")
    if result.context:
        result.notes.append(
            f"with a context of over {result.context:,} tokens, llama.cpp computes this model "
            "differently than it was trained"
        )
    for note in result.notes:
        print(f"wherry: {note}", file=sys.stderr)
    return 0
