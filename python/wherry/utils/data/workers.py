"""Forked processes that prepare batches ahead of the training loop."""

from __future__ import annotations

import itertools
import os
import pickle
import random
import signal
import sys
import threading
from collections import deque
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import wherry

if TYPE_CHECKING:
    from concurrent.futures import Future


class WorkerInfo(NamedTuple):
    id: int
    num_workers: int
    seed: int
    dataset: Any


class _Worker:
    """The state of the worker that this process is."""

    info: WorkerInfo | None = None
    loader: Any
    stream: Iterator[Any] | None = None


def get_worker_info() -> WorkerInfo | None:
    """Which worker calls, or None in the main process."""
    return _Worker.info


def _exit_with(parent: Any) -> None:
    parent.join()
    os._exit(1)


def _start(loader: Any, number: int, seed: int) -> None:
    import multiprocessing

    wherry.set_num_threads(1)  # OpenMP's threads do not survive a fork.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    parent = multiprocessing.parent_process()
    threading.Thread(target=_exit_with, args=(parent,), daemon=True).start()
    wherry.manual_seed(seed)
    random.seed(seed)
    if "numpy" in sys.modules:
        sys.modules["numpy"].random.seed(seed % 2**32)
    _Worker.loader = loader
    _Worker.info = WorkerInfo(number, loader.num_workers, seed, loader.dataset)


def _initialize() -> None:
    if _Worker.loader.worker_init_fn is not None and _Worker.info is not None:
        _Worker.loader.worker_init_fn(_Worker.info.id)


def _batch(request: Any) -> bytes:
    # As bytes, so that the main thread, and not the executor's, makes the tensors.
    return pickle.dumps(_Worker.loader._fetch(request), pickle.HIGHEST_PROTOCOL)


def _next_in_stream(restart: bool) -> bytes | None:
    if restart or _Worker.stream is None:
        _Worker.stream = map(_batch, _Worker.loader._requests)
    return next(_Worker.stream, None)


class Workers:
    """Each worker has a queue of its own and takes every n-th batch, so a seed repeats a run."""

    def __init__(self, loader: Any) -> None:
        import multiprocessing
        from concurrent.futures import ProcessPoolExecutor

        seed = int(wherry.randint(2**31, (), generator=loader.generator))
        fork = multiprocessing.get_context("fork")
        self._ahead = loader.prefetch_factor * loader.num_workers
        self._timeout = loader.timeout or None
        self._pools = [
            ProcessPoolExecutor(1, fork, _start, (loader, number, seed + number))
            for number in range(loader.num_workers)
        ]
        for started in [pool.submit(_initialize) for pool in self._pools]:
            started.result()

    def batches(self, requests: Iterable[Any] | None) -> Iterator[Any]:
        """The batch for each request; without requests, the workers' own streams in turn."""
        ended: set[int] = set()
        futures = self._streamed(ended) if requests is None else self._requested(requests)
        waiting = deque(itertools.islice(futures, self._ahead))
        while waiting:
            number, future = waiting.popleft()
            try:
                data = future.result(self._timeout)
            except TimeoutError:
                if future.done():
                    raise
                raise RuntimeError(f"DataLoader timed out after {self._timeout} seconds") from None
            if data is None:
                ended.add(number)
            waiting.extend(itertools.islice(futures, 1))
            if data is not None:
                yield pickle.loads(data)

    def _requested(self, requests: Iterable[Any]) -> Iterator[tuple[int, Future[Any]]]:
        for request, (number, pool) in zip(requests, itertools.cycle(enumerate(self._pools))):
            yield number, pool.submit(_batch, request)

    def _streamed(self, ended: set[int]) -> Iterator[tuple[int, Future[Any]]]:
        for turn, (number, pool) in enumerate(itertools.cycle(enumerate(self._pools))):
            if len(ended) == len(self._pools):
                return
            if number not in ended:
                yield number, pool.submit(_next_in_stream, turn < len(self._pools))

    def close(self) -> None:
        for pool in self._pools:
            pool.shutdown(wait=False, cancel_futures=True)
