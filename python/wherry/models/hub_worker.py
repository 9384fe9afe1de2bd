"""Talks to the Hugging Face hub. Run as a script, with a JSON request; prints a JSON reply.

It is a process of its own because the hub's client takes tens of mebibytes that Python never gives
back. Of wherry it imports only the files' plumbing, which needs no extension.
"""

from __future__ import annotations

import contextlib
import fnmatch
import json
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

Result = TypeVar("Result")

# The statuses and the waits of the hub's client, which retries only some of its own requests.
_BUSY = (408, 429, 500, 502, 503, 504)
_WAITS = (1, 2, 4, 8, 8)
_MAX_WAIT = 300


class _FileFailedError(Exception):
    """A file that the repository has did not arrive. Its argument is the file's name."""


def _causes(error: BaseException | None) -> list[BaseException]:
    chain: list[BaseException] = []
    while error is not None and error not in chain:
        chain.append(error)
        error = error.__cause__ or error.__context__
    return chain


def _response(error: Exception) -> Any:
    responses = (getattr(cause, "response", None) for cause in _causes(error))
    return next((response for response in responses if response is not None), None)


def _patiently(request: Callable[..., Result], *args: Any, **kwargs: Any) -> Result:
    for wait in _WAITS:
        started = time.monotonic()
        try:
            return request(*args, **kwargs)
        except Exception as error:
            response = _response(error)
            retried = time.monotonic() - started > sum(_WAITS[:3])
            if response is None or response.status_code not in _BUSY or retried:
                raise
            asked = response.headers.get("Retry-After", "")
            time.sleep(min(int(asked), _MAX_WAIT) if asked.isdecimal() else wait)
    return request(*args, **kwargs)


def _store(path: Path, text: str) -> None:
    """Another run may be reading the cache. One that cannot be written still serves."""
    from wherry._io.files import locked, replacing

    # Whoever else has the lock is writing the same.
    with contextlib.suppress(OSError, RuntimeError):
        path.parent.mkdir(parents=True, exist_ok=True)
        with locked(path.parent), replacing(path) as file:
            file.write(text.encode())


def _listing(name: str, kind: str) -> tuple[Path, dict[str, int]]:
    """The snapshot's folder, and the sizes of the repository's files.

    The list is kept, so that a file that never arrived is missed even without a network.
    """
    from huggingface_hub import HfApi, constants
    from huggingface_hub.file_download import repo_folder_name

    cache = Path(constants.HF_HUB_CACHE, repo_folder_name(repo_id=name, repo_type=kind))
    main, api = cache / "refs" / "main", HfApi()

    def ask() -> tuple[str, dict[str, int] | None]:
        commit = api.repo_info(name, repo_type=kind, timeout=10).sha or ""
        if not commit.isalnum():
            raise ValueError(f"the hub names its commit {commit!r:.80}")
        if (cache / f"files-{commit}.json").exists():
            return commit, None
        tree = api.list_repo_tree(name, recursive=True, revision=commit, repo_type=kind)
        return commit, {item.path: item.size for item in tree if hasattr(item, "size")}

    try:
        commit, files = ask() if main.exists() else _patiently(ask)
    except Exception:
        if not main.exists():
            raise
        commit, files = main.read_text().strip(), None
    folder, kept = cache / "snapshots" / commit, cache / f"files-{commit}.json"
    if files is not None:
        _store(kept, json.dumps(files))
    elif kept.exists():
        files = json.loads(kept.read_text())
    else:
        found = (path for path in folder.rglob("*") if path.is_file())
        files = {str(path.relative_to(folder)): path.stat().st_size for path in found}
    return folder, files


def _describe(name: str, patterns: list[str], kind: str = "model") -> dict[str, Any]:
    from huggingface_hub.utils.tqdm import disable_progress_bars

    disable_progress_bars()
    folder, files = _listing(name, kind)
    _download(name, folder.name, [f for p in patterns for f in fnmatch.filter(files, p)], kind)
    main = folder.parent.parent / "refs" / "main"
    if not main.exists() or main.read_text() != folder.name:
        # The client's own tools take a reference without its snapshot for damage.
        folder.mkdir(parents=True, exist_ok=True)
        _store(main, folder.name)
    return {"folder": str(folder), "files": files}


def _download(name: str, revision: str, files: list[str], kind: str = "model") -> dict[str, Any]:
    from huggingface_hub import hf_hub_download

    for file in files:
        try:
            _patiently(hf_hub_download, name, file, revision=revision, repo_type=kind)
        except Exception as error:
            raise _FileFailedError(file) from error
    return {}


def _headers(name: str, revision: str, files: list[str]) -> dict[str, Any]:
    from huggingface_hub import parse_safetensors_file_metadata

    header = {}
    for file in files:
        try:
            found = _patiently(parse_safetensors_file_metadata, name, file, revision=revision)
        except Exception as error:
            raise _FileFailedError(file) from error
        for key, item in found.tensors.items():
            header[key] = {
                "dtype": item.dtype,
                "shape": item.shape,
                "data_offsets": item.data_offsets,
            }
    return {"header": header}


def _part(name: str, revision: str, file: str, start: int, end: int, to: str) -> dict[str, Any]:
    from huggingface_hub import get_session, hf_hub_url
    from huggingface_hub.utils import build_hf_headers, hf_raise_for_status

    def fetch() -> bytes:
        headers = build_hf_headers() | {"Range": f"bytes={start}-{end - 1}"}
        url = hf_hub_url(name, file, revision=revision)
        with get_session().stream("GET", url, headers=headers, timeout=30) as response:
            hf_raise_for_status(response)
            # A server may ignore the range, and send gigabytes.
            return response.read() if response.status_code == 206 else b""

    try:
        data = _patiently(fetch)
    except Exception as error:
        raise _FileFailedError(file) from error
    Path(to).write_bytes(data)
    return {"whole": len(data) == end - start}


def _classify(error: Exception) -> str:
    from huggingface_hub import errors

    chain, status = _causes(error), getattr(_response(error), "status_code", None)
    if any(isinstance(cause, errors.GatedRepoError) for cause in chain):
        return "gated"
    if isinstance(error, errors.HFValidationError) or status in (401, 403, 404):
        return "denied"
    unreachable = (errors.LocalEntryNotFoundError, ConnectionError, TimeoutError)
    if status is None and any(
        isinstance(cause, unreachable) or "Connect" in type(cause).__name__ for cause in chain
    ):
        return "offline"
    return "other"


def _failure(error: Exception) -> dict[str, Any]:
    file = error.args[0] if isinstance(error, _FileFailedError) else None
    detail = str(error.__cause__ if file else error).strip().partition("\n")[0]
    if (response := _response(error)) is not None:
        detail = f"the hub answered {response.status_code}"
    return {"error": _classify(error), "file": file, "detail": detail}


def main() -> None:
    # The Xet client buffers hundreds of mebibytes; plain HTTP streams to the file.
    os.environ["HF_HUB_DISABLE_XET"] = "1"
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    sys.path.append(str(Path(__file__).parents[2]))
    request = json.loads(sys.argv[1])
    actions: dict[str, Any] = {
        "describe": _describe,
        "headers": _headers,
        "download": _download,
        "part": _part,
    }
    try:
        reply = actions[request.pop("action")](**request)
    except KeyboardInterrupt:
        sys.exit(130)
    except Exception as error:
        reply = _failure(error)
    print(json.dumps(reply))


if __name__ == "__main__":
    main()
