"""A data set on the Hugging Face hub, named as `user/name` or `user/name:subset`."""

import collections
import re
from collections.abc import Sequence
from pathlib import Path

from wherry.finetune.options import DataError, PathArgument
from wherry.models.hub import Repository

from . import folders, readers
from .notes import Notes

_NAME = re.compile(r"(\w[\w.-]*/\w[\w.-]*)(?::([\w./-]+))?")


def _is_data(path: Path) -> bool:
    return readers.named(path) is not None or ".txt" in path.suffixes


def is_name(given: PathArgument) -> bool:
    """A mistyped path is not sent to the hub: it has a file's ending, or a folder that exists."""
    if not isinstance(given, str) or not _NAME.fullmatch(given):
        return False
    return not Path(given).parent.exists() and not _is_data(Path(given))


def _of_one_format(files: list[Path], name: str, notes: Notes) -> list[Path]:
    """Many data sets hold the same rows in several formats, or a list of labels beside them."""
    counts = collections.Counter(map(readers.named, files))
    usual = max(counts, key=lambda reader: (reader is not None, counts[reader]), default=None)
    for file in files:
        if readers.named(file) is not usual:
            notes.add("file{s} in another format skipped", f"{name}/{file}")
    return [file for file in files if readers.named(file) is usual]


def download(given: str, splits: Sequence[str], notes: Notes) -> list[Path]:
    """The files of one split, in the hub's cache."""
    name, _, subset = given.partition(":")
    try:
        repository = Repository(name, kind="dataset")
    except FileNotFoundError as error:
        raise DataError(f"{given}: no such file or folder. {error}") from None
    paths = (Path(file) for file in sorted(repository.files))
    files = [p for p in paths if _is_data(p) and not p.parts[0].startswith(".")]
    subsets = sorted({str(file.parent) for file in files if not folders.split_of(file.parent)})
    if subset:
        files = [file for file in files if f"/{subset}/" in f"/{file}"]
    chosen = _of_one_format(folders.choose(Path(name), files, splits, notes, True), name, notes)
    several = len({file.parent for file in chosen if str(file.parent) in subsets}) > 1
    if (several and not subset) or (subset and not chosen):
        raise DataError(f"{name} has the subsets {', '.join(subsets)}. Name one, as {name}:SUBSET")
    if not chosen:
        raise DataError(f"{name} has no data files. wherry does not run a data set's script")
    repository.download(map(str, chosen))
    return [repository.folder / file for file in chosen]
