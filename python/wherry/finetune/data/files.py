"""From paths to records."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from wherry.finetune.options import DataError, DataOptions, PathArgument

from . import folders, hub, readers
from .decoding import Guesser, NotTextError
from .layout import Columns
from .notes import Notes
from .readers.base import Document, File, Record

Paths = PathArgument | Sequence[PathArgument]

TRAIN = ("train",)
VALIDATION = ("validation", "test")
TEST = ("test", "validation")


def listed_paths(paths: Paths) -> list[PathArgument]:
    return [paths] if isinstance(paths, str | os.PathLike) else list(paths)


def _files(given: PathArgument, splits: Sequence[str], notes: Notes) -> list[Path]:
    path = Path(given)
    if path.is_dir():
        names = [file.relative_to(path) for file in folders.walk(path)]
        saved = Path("dataset_dict.json") in names
        return [path / name for name in folders.choose(path, names, splits, notes, saved)]
    if not path.exists():
        if hub.is_name(given):
            return hub.download(str(given), splits, notes)
        raise DataError(f"{path}: no such file or folder")
    return [path]


def _without_evaluation(folder: Path, files: list[Path], held: Paths, notes: Notes) -> list[Path]:
    excluded = {Path(path).resolve() for path in listed_paths(held)}
    excluded -= {folder.resolve(), *folder.resolve().parents}
    kept = []
    for file in files:
        if excluded.isdisjoint([file.resolve(), *file.resolve().parents]):
            kept.append(file)
        else:
            notes.add("file{s} of --eval-data left out of training", str(file))
    return kept


def read_records(
    paths: Paths, splits: Sequence[str], options: DataOptions, columns: Columns, notes: Notes
) -> Iterator[Record]:
    """Every record in the files and folders, in order. A folder gives the first of `splits`."""
    sources = [(Path(given), _files(given, splits, notes)) for given in listed_paths(paths)]
    with Guesser() as guess:
        for source, files in sources:
            several, total = files != [source], 0
            if several and splits == TRAIN:
                files = _without_evaluation(source, files, options.eval_data, notes)
            for path in files:
                before = total
                try:
                    for record in readers.read(File(path, options, columns, notes, guess)):
                        total += 1
                        if total == before + 1 and path is files[-1]:
                            # Its memory is better given back before a long file is tokenized.
                            guess.close()
                        yield record
                except NotTextError:
                    if not several:
                        raise
                if total == before and several:
                    notes.add("file{s} skipped as empty or not text", str(path))
            if total == 0:
                raise DataError(f"{source} is empty: it holds no text or examples to train on")


def default_records() -> Iterator[Record]:
    """Python's own language reference, which every installation has."""
    from pydoc_data.topics import topics

    place = "pydoc_data.topics"
    yield place, Document(place, (topics[name] + "\n" for name in sorted(topics)))
