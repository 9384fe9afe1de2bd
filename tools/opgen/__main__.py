"""python -m opgen --ops ops --src src --out build/gen [--stub python/wherry/_ops.pyi]"""

import argparse
import sys
from pathlib import Path

from opgen.files import cpp_files, stub_file
from opgen.model import DeclarationError
from opgen.read import read_families


def write_if_changed(path: Path, text: str) -> None:
    """An untouched file keeps its time, so that it is not compiled again."""
    if not path.exists() or path.read_text(encoding="utf-8") != text:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")


def main() -> int:
    parser = argparse.ArgumentParser(prog="opgen", usage=__doc__)
    for name in ("--ops", "--src", "--out"):
        parser.add_argument(name, type=Path, required=True)
    parser.add_argument("--stub", type=Path)
    args = parser.parse_args()
    try:
        families = read_families(args.ops)
    except DeclarationError as error:
        print(error, file=sys.stderr)
        return 1
    for name, text in cpp_files(families, args.src).items():
        write_if_changed(args.out / "generated" / name, text)
    if args.stub:
        write_if_changed(args.stub, stub_file(families))
    return 0


if __name__ == "__main__":
    sys.exit(main())
