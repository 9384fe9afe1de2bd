"""Installs packages from conda-forge in a folder, with no conda: fetch.py FOLDER PACKAGE..."""

import argparse
import asyncio

import rattler


async def fetch(folder: str, wanted: list[str], alone: bool) -> None:
    found = await rattler.solve(
        ["conda-forge"], wanted, virtual_packages=rattler.VirtualPackage.detect()
    )
    if alone:
        specs = [rattler.MatchSpec(text) for text in wanted]
        found = [record for record in found if any(spec.matches(record) for spec in specs)]
    await rattler.install(found, folder, show_progress=False)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("packages", nargs="+", metavar="package")
    parser.add_argument("--alone", action="store_true", help="leave out what they depend on")
    args = parser.parse_args()
    asyncio.run(fetch(args.folder, args.packages, args.alone))
