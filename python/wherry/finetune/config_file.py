"""Options as YAML: `--config`, and the file that every run leaves in `--out`."""

from __future__ import annotations

import difflib
import os
from pathlib import Path
from typing import Any

import yaml

from wherry._io.files import regular_size, replacing
from wherry.finetune.options import SWITCH, Kind, Options, flagged

MAX_BYTES = 1 << 20
# They say how to start a run, and not which run it is.
_UNWRITTEN = ("resume", "restart", "config")


def _value(node: Any, kind: Kind) -> Any:
    """Reads a value as its flag would: YAML's own types take 1e-4 for text, and `no` for false."""
    if kind.listed and isinstance(node, yaml.SequenceNode):
        if all(isinstance(item, yaml.ScalarNode) for item in node.value):
            return tuple(kind.parse(item.value) for item in node.value)
    elif isinstance(node, yaml.ScalarNode):
        if kind is SWITCH:
            return yaml.SafeLoader.bool_values.get(node.value.lower())
        return (kind.parse(node.value),) if kind.listed else kind.parse(node.value)
    return None


def read(path: Path) -> dict[str, Any]:
    """The file's options, by the names of their fields."""
    if regular_size(path) > MAX_BYTES:
        raise ValueError(f"{path} is over the limit of {MAX_BYTES >> 20} MiB for a file of options")
    try:
        with path.open("rb") as file:
            root = yaml.compose(file, yaml.SafeLoader)
    except RecursionError:
        raise ValueError(f"{path} is nested too deeply") from None
    except yaml.YAMLError as error:
        raise ValueError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from None
    if root is not None and not isinstance(root, yaml.MappingNode):
        raise ValueError(f"{path} must hold one option a line, such as `lora: 16`")
    kinds = {f.name: f.metadata["kind"] for f in flagged(Options) if f.name != "config"}
    options: dict[str, Any] = {}
    for key, node in root.value if root else ():
        word = key.value if isinstance(key, yaml.ScalarNode) else ""
        where, name = f"{path}:{key.start_mark.line + 1}", word.lstrip("-").replace("-", "_")
        if name not in kinds:
            hint = "".join(
                f"; did you mean {n}?" for n in difflib.get_close_matches(name, kinds, 1)
            )
            raise ValueError(f"{where}: there is no option {word!r}{hint}")
        if name in options:
            raise ValueError(f"{where}: {word} is given twice")
        if node.tag.endswith(":null"):
            continue
        try:
            options[name] = _value(node, kinds[name])
        except ValueError:
            options[name] = None
        if not kinds[name].accepts(options[name]):
            raise ValueError(f"{where}: {word} must be {kinds[name].expected}")
    return options


def _plain(value: Any, kind: Kind) -> Any:
    if isinstance(value, list | tuple):
        return [_plain(item, kind) for item in value]
    if kind.parse is not os.path.expanduser:
        return value
    # The name of a model or data set on the hub stays as it is.
    is_name = kind.metavar != "DIR" and (value == "tiny" or not os.path.exists(value))
    return os.fspath(value) if is_name else os.path.abspath(value)


def write(path: Path, options: Options) -> None:
    """Paths are absolute, so that the file works from any folder."""
    given = options.given()
    plain = {
        entry.name.replace("_", "-"): _plain(given[entry.name], entry.metadata["kind"])
        for entry in flagged(options)
        if entry.name in given and entry.name not in _UNWRITTEN
    }
    with replacing(path) as file:
        yaml.safe_dump(plain, file, sort_keys=False, allow_unicode=True, encoding="utf-8")
