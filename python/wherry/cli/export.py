"""`wherry export`."""

import argparse
import shlex


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="DIR", help="a model folder, such as --out, or a hub name")
    parser.add_argument(
        "--gguf",
        required=True,
        metavar="FILE",
        help="the file to write; a Modelfile goes beside it",
    )


def run(args: argparse.Namespace) -> int:
    from wherry.export import export_gguf

    gguf, modelfile = export_gguf(args.model, args.gguf)
    print(f"wrote {gguf} ({gguf.stat().st_size / 2**20:,.1f} MiB) and {modelfile}")
    print(f"  llama.cpp: llama-cli -m {shlex.quote(str(gguf))}")
    print(f"  Ollama:    ollama create my-model -f {shlex.quote(str(modelfile))}")
    return 0
