"""Random jobs, in random arenas and with random passes, against the plan with no pass."""

import functools
import random

import pytest
from plan.random_jobs import random_job
from plan.trials import NO_PASS, PASSES, assert_same, run, smallest_room


def check_seed(seed, thresholds, folder):
    rng = random.Random(seed)
    job = functools.partial(random_job, seed)
    oracle = run(job, passes=NO_PASS)
    options = {"passes": {name: rng.random() < 0.85 for name in PASSES}}
    options |= {place: folder for place in ("on_disk", "offload") if rng.random() < 0.5}
    free = run(job, **options)
    assert_same(free, oracle, 1e-8)

    least = smallest_room(job, thresholds, **options)
    # The second step of a job that keeps its gradients is another program, so it may need more.
    oracle = run(job, steps=1, passes=NO_PASS)
    for room in (least, rng.randint(least, max(least, free.plan.arena_bytes))):
        thresholds(room_bytes=room)
        tight = run(job, steps=1, **options)
        assert tight.plan.arena_bytes <= room
        assert_same(tight, oracle, 1e-8)


def check_in_tiles(seed, thresholds, folder):
    rng = random.Random(seed)
    job = functools.partial(random_job, seed)
    oracle = run(job, passes=NO_PASS)
    options = {"passes": {name: name == "tile" or rng.random() < 0.85 for name in PASSES}}
    options |= {place: folder for place in ("on_disk", "offload") if rng.random() < 0.3}
    thresholds(large_bytes=rng.choice([1000, 2500]))
    tiled = run(job, **options)
    assert "never exists whole" in tiled.plan.explain()
    assert_same(tiled, oracle, 1e-8)


@pytest.mark.parametrize("seed", range(40))
def test_random_job_in_tiles(seed, thresholds, disk_path):
    check_in_tiles(seed, thresholds, disk_path)


@pytest.mark.parametrize("seed", range(40))
def test_random_job(seed, thresholds, disk_path):
    check_seed(seed, thresholds, disk_path)


@pytest.mark.slow
@pytest.mark.parametrize("check", [check_seed, check_in_tiles])
@pytest.mark.parametrize("seed", range(40, 400))
def test_more_random_jobs(check, seed, thresholds, disk_path):
    check(seed, thresholds, disk_path)
