import collections
import os

import numpy as np
import pytest
import torch

import wherry
from wherry.utils import data

Pair = collections.namedtuple("Pair", "left right")


def plain(batch):
    if isinstance(batch, dict):
        return {key: plain(value) for key, value in batch.items()}
    if isinstance(batch, (list, tuple)):
        return type(batch).__name__, [plain(value) for value in batch]
    return (str(batch.dtype).split(".")[1], batch.tolist()) if hasattr(batch, "dtype") else batch


@pytest.mark.parametrize(
    "options",
    [
        {"batch_size": 3},
        {"batch_size": 3, "drop_last": True},
        {"batch_size": None},
        {"batch_size": 2, "sampler": [4, 0, 6]},
        {"batch_sampler": [[1], [5, 2]]},
    ],
)
def test_batches_are_pytorchs(options):
    def batches(T):
        nested = [
            {"a": (i, i / 2, i > 3), "b": Pair(np.full(2, i, np.float32), np.int64(i)), "c": str(i)}
            for i in range(7)
        ]
        rows = T.utils.data.TensorDataset(T.arange(14.0).view(7, 2), T.arange(7))
        loaders = [T.utils.data.DataLoader(samples, **options) for samples in (nested, rows)]
        return [(len(loader), [plain(batch) for batch in loader]) for loader in loaders]

    assert batches(wherry) == batches(torch)


def test_shuffling_is_seeded_and_new_each_epoch():
    def epochs():
        generator = wherry.Generator().manual_seed(3)
        loader = data.DataLoader(range(50), 50, shuffle=True, generator=generator)
        return [next(iter(loader)).tolist() for _ in range(2)]

    first, second = epochs()
    assert first != second and sorted(first) == sorted(second) == list(range(50))
    assert epochs() == [first, second]


def test_splits_are_disjoint_and_join_again():
    parts = data.random_split(range(10), [0.55, 0.45])
    assert list(map(len, parts)) == [6, 4]
    assert sorted(parts[0] + parts[1]) == list(range(10))
    with pytest.raises(ValueError, match="10 samples"):
        data.random_split(range(10), [3, 3])


def test_samplers():
    assert set(data.WeightedRandomSampler([0, 1, 0, 5], 99)) == {1, 3}
    assert sorted(data.SubsetRandomSampler([9, 4, 7])) == [4, 7, 9]
    assert sorted(data.RandomSampler(range(2), num_samples=4)) == [0, 0, 1, 1]


class Noisy(data.Dataset):
    def __len__(self):
        return 9

    def __getitem__(self, index):
        if index == 100:
            raise KeyError("no such picture")
        if index == 101:
            os._exit(1)
        return index, os.getpid(), wherry.rand(300, 300).mean()


@pytest.mark.parametrize("persistent", [False, True])
def test_workers_keep_the_order_and_follow_the_seed(persistent):
    def epochs():
        wherry.manual_seed(1)
        loader = data.DataLoader(Noisy(), 2, num_workers=2, persistent_workers=persistent)
        return [[wherry.cat(column).tolist() for column in zip(*loader)] for _ in range(2)]

    (indices, pids, noise), (_, later_pids, later_noise) = epochs()
    assert indices == list(range(9))
    assert len(set(pids) - {os.getpid()}) == 2 and (pids == later_pids) == persistent
    assert len(set(noise + later_noise)) == 18
    assert epochs()[0][2] == noise


@pytest.mark.parametrize(("index", "error"), [(100, KeyError), (101, RuntimeError)])
def test_a_workers_failure_reaches_the_loop(index, error):
    with pytest.raises(error):
        list(data.DataLoader(Noisy(), sampler=[0, index], num_workers=1))


@pytest.mark.parametrize(
    ("workers", "expected"), [(0, [[0, 1], [2, 3], [4]]), (2, [[0, 2], [1, 3], [4]])]
)
def test_streams(workers, expected):
    class Counting(data.IterableDataset):
        def __iter__(self):
            info = data.get_worker_info()
            return iter(range(5) if info is None else range(info.id, 5, info.num_workers))

    loader = data.DataLoader(Counting(), 2, num_workers=workers, persistent_workers=workers > 0)
    for _ in range(2):
        assert [batch.tolist() for batch in loader] == expected


@pytest.mark.parametrize(
    "options",
    [
        {"batch_size": 0},
        {"shuffle": True, "sampler": [0]},
        {"num_workers": -1},
        {"prefetch_factor": 2},
    ],
)
def test_conflicting_options(options):
    with pytest.raises(ValueError):
        data.DataLoader(range(3), **options)
