"""Which files of a folder are data, and of which split. The names are the `datasets` library's."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from wherry.finetune.options import RUN_MARKER, DataError

from .notes import Notes

_SYSTEM_FILES = ("__pycache__", "__MACOSX", "Thumbs.db", "desktop.ini")
_ABOUT_THE_DATA = re.compile(
    r"(?:readme(?:[._-][a-z]{2})?|licen[cs]e|copying)(?:\.(?:md|txt|rst))?|citation\.cff"
    r"|(?:config|dataset_infos?|dataset_dict)\.json",
    re.IGNORECASE,
)
# What the library keeps beside the Arrow files of a data set that it has saved.
_BESIDE_A_SAVED_SET = re.compile(r"state\.json|cache-\w+\.arrow")
_SPLITS = {
    "train": {"train", "training"},
    "validation": {"validation", "valid", "dev", "val"},
    "test": {"test", "testing", "eval", "evaluation"},
}


def walk(folder: Path, seen: set[Path] | None = None) -> Iterator[Path]:
    """Visible files, in an order that does not depend on the file system."""
    seen = set() if seen is None else seen
    if folder.resolve() in seen:
        return
    seen.add(folder.resolve())
    try:
        paths = sorted(folder.iterdir())
    except OSError as error:
        raise DataError(f"{folder}: cannot read it: {error.strerror}") from None
    saved = folder / "dataset_info.json" in paths
    for path in paths:
        if path.name.startswith((".", "~$")) or path.name in _SYSTEM_FILES:
            continue
        if path.is_dir():
            # An --out inside --data would otherwise become data for the next run.
            if not (path / RUN_MARKER).exists():
                yield from walk(path, seen)
        elif saved and _BESIDE_A_SAVED_SET.fullmatch(path.name):
            continue
        elif path.is_file() or not path.exists():
            yield path


def split_of(name: Path) -> str | None:
    """The split that a path inside the folder names. A folder's name counts before a file's."""
    for part in name.parts:
        words = set(re.split(r"[-._ 0-9]+", part.lower()))
        if found := next((split for split, known in _SPLITS.items() if words & known), None):
            return found
    return None


def choose(
    folder: Path, names: Sequence[Path], splits: Sequence[str], notes: Notes, of_library: bool
) -> list[Path]:
    """Of the paths inside a folder, those of the first of `splits` that it has.

    Files that name no split serve where no split is there. They belong to the training data too,
    unless the `datasets` library laid the folder out, which makes them a split of another name.
    """
    found: dict[Path, str | None] = {}
    for name in names:
        if _ABOUT_THE_DATA.fullmatch(name.name):
            notes.add("file{s} about the data skipped", str(folder / name))
        else:
            found[name] = split_of(name)
    split = next((split for split in splits if split in found.values()), None)
    wanted = {split, None} if split == "train" and not of_library else {split}
    if found and not wanted & {*found.values()}:
        name = next(iter(found))
        raise DataError(
            f"{folder} has no {splits[0]} split: {name} is named as a part of the {found[name]} "
            "split. To use such files, name them one by one"
        )
    for name in found:
        if found[name] not in wanted:
            other = f"the {found[name]} split" if found[name] else f"no part of the {split} split"
            notes.add(f"file{{s}} skipped as {other}", str(folder / name))
    return [name for name in found if found[name] in wanted]
