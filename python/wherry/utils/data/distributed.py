"""Each rank's share of a data set."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sized

import wherry
from wherry.utils.data.sampler import Sampler


class DistributedSampler(Sampler[int]):
    """Ranks get equally many samples: the last are dropped, or the first come again."""

    def __init__(
        self,
        dataset: Sized,
        num_replicas: int | None = None,
        rank: int | None = None,
        shuffle: bool = True,
        seed: int = 0,
        drop_last: bool = False,
    ) -> None:
        if num_replicas is None:
            num_replicas = wherry.distributed.get_world_size()
        self.rank = wherry.distributed.get_rank() if rank is None else rank
        if not 0 <= self.rank < num_replicas:
            raise ValueError(f"rank must be from 0 to {num_replicas - 1}, not {self.rank}")
        self.dataset, self.num_replicas = dataset, num_replicas
        self.shuffle, self.seed, self.epoch = shuffle, seed, 0
        self.num_samples = (len(dataset) + (0 if drop_last else num_replicas - 1)) // num_replicas
        self.total_size = self.num_samples * num_replicas

    def set_epoch(self, epoch: int) -> None:
        """Call it before each epoch, or all have the same order."""
        self.epoch = epoch

    def __iter__(self) -> Iterator[int]:
        order = list(range(len(self.dataset)))
        if self.shuffle:
            generator = wherry.Generator().manual_seed(self.seed + self.epoch)
            order = wherry.randperm(len(order), generator=generator).tolist()
        endless = itertools.cycle(order)
        return itertools.islice(endless, self.rank, self.total_size, self.num_replicas)

    def __len__(self) -> int:
        return self.num_samples
