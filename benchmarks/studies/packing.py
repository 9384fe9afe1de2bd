"""Times wherry.memory.pack on a folder of problems, and prints a Markdown table.

A problem is a CSV file with the columns lower, upper and size, for buffers that are live on
[lower, upper), as in github.com/google/minimalloc. A name such as A.1048576.csv gives its capacity.
"""

import argparse
import csv
import itertools
import time
from pathlib import Path

import wherry


def read_problem(path):
    try:
        with path.open(newline="", encoding="utf-8-sig") as file:
            rows = csv.DictReader(file)
            return [tuple(int(row[key]) for key in ("lower", "upper", "size")) for row in rows]
    except (KeyError, TypeError, ValueError, csv.Error) as error:
        raise SystemExit(
            f"{path}: needs whole numbers under lower, upper and size: {error}"
        ) from None


def check(buffers, offsets):
    """Gives the arena's size."""
    placed = [(*buffer, offset) for buffer, offset in zip(buffers, offsets, strict=True)]
    for a, b in itertools.combinations(placed, 2):
        together = max(a[0], b[0]) < min(a[1], b[1])
        if together and max(a[3], b[3]) < min(a[3] + a[2], b[3] + b[2]):
            raise SystemExit(f"{a} and {b} overlap")
    return max((offset + size for _, _, size, offset in placed), default=0)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--capacity", type=int, help="in bytes (default: from each file's name)")
    parser.add_argument("--seconds", type=float, default=10, help="for each problem (default: 10)")
    args = parser.parse_args()
    paths = sorted(args.folder.glob("*.csv"))
    if not paths:
        parser.error(f"{args.folder} holds no .csv file")

    print("| problem | buffers | arena | seconds |\n| --- | --- | --- | --- |")
    fitted = 0
    for path in paths:
        buffers, named = read_problem(path), path.stem.rpartition(".")[2]
        capacity = args.capacity or (int(named) if named.isdecimal() else None)
        if capacity is None:
            parser.error(f"{path.name} names no capacity; give --capacity")
        start = time.perf_counter()
        try:
            offsets = wherry.memory.pack(buffers, capacity=capacity, seconds=args.seconds)
        except RuntimeError:
            offsets = None
        seconds = time.perf_counter() - start
        arena = None if offsets is None else check(buffers, offsets)
        fitted += arena is not None and arena <= capacity
        shown = "does not fit" if arena is None else f"{arena:,}"
        print(f"| {path.stem} | {len(buffers)} | {shown} | {seconds:.2f} |", flush=True)
    print(f"\n{fitted} of {len(paths)} fit.")


if __name__ == "__main__":
    main()
