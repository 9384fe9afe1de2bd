"""Checks every collective against NumPy, on each rank."""

import numpy as np
import pytest

import wherry
from wherry import distributed as dist

dist.init_process_group("mpi")
rank, size = dist.get_rank(), dist.get_world_size()


def values(of, count, dtype=np.float32):
    return np.random.default_rng(of).integers(1, 5, count).astype(dtype)


def own(count, dtype=np.float32):
    return wherry.from_numpy(values(rank, count, dtype))


OPS = {"SUM": np.sum, "PRODUCT": np.prod, "MIN": np.min, "MAX": np.max}
for count in (0, 1, 257, 900_001):
    for dtype in (np.float32, np.int64, np.float16) if count < 1000 else (np.float32,):
        everyone = np.stack([values(r, count, dtype) for r in range(size)])
        for name, combine in OPS.items():
            x = own(count, dtype)
            dist.all_reduce(x, dist.ReduceOp[name])
            assert np.array_equal(x.numpy(), combine(everyone, 0)), (name, count, dtype)
        x = own(count, dtype)
        gathered = [wherry.empty_like(x) for _ in range(size)]
        dist.all_gather(gathered, x)
        assert np.array_equal(np.stack([g.numpy() for g in gathered]), everyone)
        dist.reduce_scatter(x, [own(count, dtype) * (r + 1) for r in range(size)])
        assert np.array_equal(x.numpy(), everyone.sum(0) * (rank + 1))
        x = own(count, dtype)
        assert dist.broadcast(x, size - 1, async_op=True).wait()
        assert np.array_equal(x.numpy(), everyone[-1])

grid = wherry.full((3, 4), float(rank), requires_grad=True)
dist.all_reduce(grid[:, 1], dist.ReduceOp.AVG)
assert grid[0].tolist() == [rank, (size - 1) / 2, rank, rank]
stacked = wherry.empty(2 * size, dtype=wherry.int64)
dist.all_gather_into_tensor(stacked, wherry.tensor([rank, -rank]))
assert stacked.tolist() == [value for r in range(size) for value in (r, -r)]

with pytest.raises(RuntimeError, match=r"same collectives.*float32\[4\]"):
    dist.all_reduce(wherry.zeros(4 if rank == 0 else 5))
with pytest.raises(RuntimeError, match="broadcast from rank 0"):
    dist.broadcast(wherry.zeros(4), 0) if rank == 1 else dist.barrier()
with pytest.raises(ValueError, match=f"no rank {size}"):
    dist.broadcast(wherry.zeros(4), size)
with pytest.raises(ValueError, match="list has 1 tensors"):
    dist.all_gather([wherry.zeros(4)], wherry.zeros(4))
with pytest.raises(ValueError, match="twice"):
    dist.init_process_group()
dist.barrier()
dist.destroy_process_group()
assert not dist.is_initialized()
print("ok")
