"""Talks to the Hugging Face hub. Run as a script, with a JSON request; prints a JSON reply.

It is a process of its own because the hub's client takes tens of mebibytes that Python never gives
back. It imports nothing of wherry's.
"""

from __future__ import annotations

import json
import os
import sys
from pathlib import Path
from typing import Any


def _describe(name: str, patterns: list[str]) -> dict[str, Any]:
    from huggingface_hub import hf_hub_download, snapshot_download
    from huggingface_hub.errors import LocalEntryNotFoundError
    from huggingface_hub.utils.tqdm import disable_progress_bars

    disable_progress_bars()
    folder = Path(hf_hub_download(name, "config.json")).parent
    try:
        snapshot_download(name, revision=folder.name, allow_patterns=patterns, max_workers=2)
    except LocalEntryNotFoundError:
        # Offline, with this model in the cache: whoever needs a missing file will say so.
        return {"folder": str(folder), "offline": True}
    return {"folder": str(folder)}


def _headers(name: str, revision: str, files: list[str]) -> dict[str, Any]:
    from huggingface_hub import parse_safetensors_file_metadata

    header = {}
    for file in files:
        for key, item in parse_safetensors_file_metadata(
            name, file, revision=revision
        ).tensors.items():
            header[key] = {
                "dtype": item.dtype,
                "shape": item.shape,
                "data_offsets": item.data_offsets,
            }
    return {"header": header}


def _download(name: str, revision: str, files: list[str]) -> dict[str, Any]:
    from huggingface_hub import hf_hub_download

    for file in files:
        hf_hub_download(name, file, revision=revision)
    return {}


def _causes(error: BaseException | None) -> list[BaseException]:
    chain: list[BaseException] = []
    while error is not None and error not in chain:
        chain.append(error)
        error = error.__cause__ or error.__context__
    return chain


def _classify(error: Exception) -> str:
    from huggingface_hub import errors

    chain = _causes(error)
    statuses = {getattr(getattr(cause, "response", None), "status_code", None) for cause in chain}
    if any(isinstance(cause, errors.GatedRepoError) for cause in chain):
        return "gated"
    if isinstance(error, errors.RepositoryNotFoundError | errors.HFValidationError):
        return "no_model"
    if statuses & {401, 403}:
        return "forbidden"
    if 404 in statuses:
        return "no_file"
    unreachable = (errors.LocalEntryNotFoundError, ConnectionError, TimeoutError)
    if any(isinstance(cause, unreachable) or "Connect" in type(cause).__name__ for cause in chain):
        return "offline"
    return "other"


def main() -> None:
    # The Xet client buffers hundreds of mebibytes; plain HTTP streams to the file.
    os.environ["HF_HUB_DISABLE_XET"] = "1"
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    request = json.loads(sys.argv[1])
    actions: dict[str, Any] = {"describe": _describe, "headers": _headers, "download": _download}
    try:
        reply = actions[request.pop("action")](**request)
    except KeyboardInterrupt:
        sys.exit(130)
    except Exception as error:
        reply = {"error": _classify(error), "detail": str(error).strip().partition("\n")[0]}
    print(json.dumps(reply))


if __name__ == "__main__":
    main()
