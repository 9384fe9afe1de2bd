"""The loader, which turns a data set into batches."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import Any, Generic, TypeVar

import wherry
from wherry import _C
from wherry.profiler import timed_batches
from wherry.utils.data.collate import default_collate, default_convert
from wherry.utils.data.dataset import IterableDataset, TensorDataset
from wherry.utils.data.sampler import BatchSampler, RandomSampler, SequentialSampler
from wherry.utils.data.workers import Workers

_Sample = TypeVar("_Sample", covariant=True)


class DataLoader(Generic[_Sample]):
    """Workers are forked processes, whose memory is outside a step's budget.

    `pin_memory` does nothing, as in PyTorch without an accelerator. Batches always come in order.
    """

    def __init__(
        self,
        dataset: Any,
        batch_size: int | None = 1,
        shuffle: bool | None = None,
        sampler: Iterable[Any] | None = None,
        batch_sampler: Iterable[list[Any]] | None = None,
        num_workers: int = 0,
        collate_fn: Callable[[Any], Any] | None = None,
        pin_memory: bool = False,
        drop_last: bool = False,
        timeout: float = 0,
        worker_init_fn: Callable[[int], None] | None = None,
        multiprocessing_context: str | None = None,
        generator: _C.Generator | None = None,
        *,
        prefetch_factor: int | None = None,
        persistent_workers: bool = False,
        pin_memory_device: str = "",
        in_order: bool = True,
    ) -> None:
        self._is_stream = isinstance(dataset, IterableDataset)
        ordered = bool(shuffle) + (sampler is not None) + (batch_sampler is not None)
        if ordered > (not self._is_stream):
            raise ValueError(
                "give one of shuffle, sampler and batch_sampler at most, "
                "and none for an IterableDataset"
            )
        if drop_last and batch_size is None:
            raise ValueError("drop_last needs a batch_size")
        if batch_sampler is not None and (batch_size != 1 or drop_last):
            raise ValueError("batch_sampler excludes batch_size and drop_last")
        if num_workers < 0 or timeout < 0 or (prefetch_factor is not None and prefetch_factor < 1):
            raise ValueError("num_workers and timeout must be >= 0, and prefetch_factor >= 1")
        if num_workers == 0 and (prefetch_factor or persistent_workers or timeout):
            raise ValueError("prefetch_factor, persistent_workers and timeout need num_workers > 0")
        if multiprocessing_context not in (None, "fork"):
            raise NotImplementedError("DataLoader: workers can only be started by 'fork'")
        self.dataset = dataset
        if self._is_stream:
            sampler = self.dataset
        elif shuffle:
            sampler = RandomSampler(self.dataset, generator=generator)
        self.sampler = SequentialSampler(self.dataset) if sampler is None else sampler
        self.batch_size = batch_size if batch_sampler is None else None
        if self.batch_size is not None:
            batch_sampler = BatchSampler(self.sampler, self.batch_size, drop_last)
        self.batch_sampler = batch_sampler
        self.collate_fn = collate_fn or (
            default_convert if batch_sampler is None else default_collate
        )
        self.num_workers = num_workers
        self.pin_memory = pin_memory
        self.drop_last = drop_last
        self.timeout = timeout
        self.worker_init_fn = worker_init_fn
        self.generator = generator
        self.prefetch_factor = prefetch_factor or 2
        self.persistent_workers = persistent_workers
        self._workers: Workers | None = None

    @property
    def _requests(self) -> Any:
        """What each batch is made from: indices, or for a stream the samples themselves."""
        return self.sampler if self.batch_sampler is None else self.batch_sampler

    def _fetch(self, request: Any) -> Any:
        dataset = self.dataset
        if self._is_stream:
            return self.collate_fn(request)
        if self.batch_sampler is None:
            return self.collate_fn(dataset[request])
        if type(dataset) is TensorDataset and self.collate_fn is default_collate:
            rows = wherry.tensor([int(index) for index in request])
            return [tensor[rows].contiguous() for tensor in dataset.tensors]
        if getattr(dataset, "__getitems__", None):
            return self.collate_fn(dataset.__getitems__(request))
        return self.collate_fn([dataset[index] for index in request])

    def _from_workers(self) -> Iterator[Any]:
        workers = self._workers or Workers(self)
        self._workers = None
        try:
            yield from workers.batches(None if self._is_stream else self._requests)
            if self.persistent_workers:
                self._workers = workers
        finally:
            if self._workers is not workers:
                workers.close()

    def __iter__(self) -> Iterator[Any]:
        batches = self._from_workers() if self.num_workers else map(self._fetch, self._requests)
        return timed_batches(batches)

    def __len__(self) -> int:
        return len(self._requests)
