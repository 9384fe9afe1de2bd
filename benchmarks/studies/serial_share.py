"""The share of a LoRA step that runs on one thread, which no number of cores would shorten.

benchmarks/study serial_share [--tokens 704] [--precision high] [--ops]

The step is that of a batch of eight chats behind one system prompt. It needs a C compiler.
"""

import argparse
import ctypes
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import wherry
import wherry.nn.functional as F
from wherry.models import Tree, add_lora, from_pretrained

PROMPT, EXAMPLES, ANSWER = 224, 8, 20


def batch_of(tokens: int) -> tuple[Tree, wherry.Tensor]:
    """The tree, and the tokens that have a loss."""
    own = (tokens - PROMPT) // EXAMPLES
    stops = [PROMPT + own * (i + 1) for i in range(EXAMPLES)]
    ends = [stops[-1]] * PROMPT + [stop for stop in stops for _ in range(own)]
    positions = [*range(PROMPT), *[*range(PROMPT, PROMPT + own)] * EXAMPLES]
    tree = Tree(wherry.randint(1000, (len(ends),)), wherry.tensor(positions), wherry.tensor(ends))
    return tree, wherry.tensor([i for stop in stops for i in range(stop - ANSWER, stop)])


def measure(args: argparse.Namespace, totals: "ctypes.Array[ctypes.c_long]") -> None:
    wherry.set_float32_matmul_precision(args.precision)
    model = add_lora(from_pretrained(args.model), 16).train()
    trained = [p for p in model.parameters() if p.requires_grad]
    optimizer = wherry.optim.AdamW(trained, lr=1e-4)
    tree, index = batch_of(args.tokens)
    recorded_at = [0.0]

    def update() -> None:
        F.cross_entropy(model.head(model.hidden_at(tree, index)), tree.tokens[index]).backward()
        wherry.nn.utils.clip_grad_norm_(trained, 1.0)
        optimizer.step()
        optimizer.zero_grad()
        recorded_at[0] = time.perf_counter()

    step = wherry.to_static(update, memory=args.memory)
    step()
    print("| step, s | recording | the rest outside regions | idle in regions | regions |")
    print("| --- | --- | --- | --- | --- |")
    for _ in range(args.steps):
        totals[:] = [0, 0, 0]
        start = time.perf_counter()
        step()
        whole = time.perf_counter() - start
        inside, recording = totals[0] / 1e9, recorded_at[0] - start
        idle = inside - totals[1] / 1e9 / wherry.get_num_threads()
        shares = (f"{part / whole:.2%}" for part in (recording, whole - inside - recording, idle))
        print(f"| {whole:.3f} | {' | '.join(shares)} | {totals[2]} |")
    if args.ops:
        with wherry.profiler.Profiler() as profiler:
            step()
        profiler.summary()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--tokens", type=int, default=704)
    parser.add_argument("--precision", default="high", choices=["high", "highest"])
    parser.add_argument("--memory", default="4GiB")
    parser.add_argument("--steps", type=int, default=3)
    parser.add_argument("--ops", action="store_true", help="also print the time of each op")
    args = parser.parse_args()
    if (library := os.environ.get("LD_PRELOAD", "")).endswith("regions.so"):
        return measure(args, (ctypes.c_long * 3).in_dll(ctypes.CDLL(library), "totals"))
    with tempfile.TemporaryDirectory() as folder:
        source, library = Path(__file__).with_name("regions.c"), f"{folder}/regions.so"
        compiler = os.environ.get("CC", "cc")
        subprocess.run([compiler, "-O2", "-shared", "-fPIC", source, "-o", library], check=True)
        environment = {**os.environ, "LD_PRELOAD": library}
        subprocess.run([sys.executable, __file__, *sys.argv[1:]], env=environment, check=True)


if __name__ == "__main__":
    main()
