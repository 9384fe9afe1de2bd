"""The memory and time that tokenizing a large text takes, as one line with no line break.

benchmarks/study large_text [--megabytes 100] [--model NAME_OR_FOLDER]
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path
from pydoc_data.topics import topics

from wherry import memory
from wherry.finetune.data import DataOptions, prepare
from wherry.models import resolve
from wherry.tokenizer import Tokenizer

TARGET_BYTES = 32 << 20


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=float, default=100)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    args = parser.parse_args()
    tokenizer = Tokenizer(resolve(args.model, weights=False))
    tokenizer.encode("load the vocabulary")
    block = " ".join(" ".join(text.split()) for text in topics.values()).encode()
    with tempfile.TemporaryDirectory(dir=".") as scratch:
        path = Path(scratch, "large.txt")
        with path.open("wb") as file:
            while file.tell() < args.megabytes * 1e6:
                file.write(block)
        before, start = memory.resident(), time.perf_counter()
        with prepare(DataOptions(path), tokenizer, 512, scratch) as dataset:
            seconds, added = time.perf_counter() - start, memory.resident_peak() - before
            print(f"{path.stat().st_size / 1e6:.0f} MB, {dataset.tokens:,} tokens, {seconds:.1f} s")
    print(f"peak {memory.format_size(before + added)}, {memory.format_size(added)} above the start")
    return 0 if added <= TARGET_BYTES else 1


if __name__ == "__main__":
    sys.exit(main())
