import random

import numpy as np
import pytest

from wherry.finetune.data import IGNORE, Batches, Split, Trees
from wherry.finetune.data.store import Store, Tokens


def branching(count, seed=0):
    """Sequences over three tokens, so that prefixes, and whole examples, repeat."""
    rng, store = random.Random(seed), Store(16)
    for _ in range(count):
        ids = rng.choices([1, 2, 258], k=rng.randint(2, 9))
        trained = [rng.random() < 0.5 for _ in ids]
        trained[rng.randrange(1, len(ids))] = True
        store.add(ids, trained)
    return Split.whole(store)


def chats(count, system, question, answer):
    rng, store = random.Random(0), Store(512)
    for _ in range(count):
        asked, answered = (rng.choices(range(999), k=rng.randint(*n)) for n in (question, answer))
        prompt = [7] * system + asked
        store.add(prompt + answered, [False] * len(prompt) + [True] * len(answered))
    return Split.whole(store)


def seen_in_tree(part):
    """For each target: its example, the tokens that its position attends to, and the target."""
    found, places = [], np.arange(len(part.tokens))
    for at, target, row in zip(part.index, part.targets, part.sequences, strict=True):
        if target != IGNORE:
            visible = (places <= at) & (at < part.ends)
            assert part.positions[visible].tolist() == list(range(visible.sum()))
            found.append((part.numbers[row], part.tokens[visible].tolist(), target))
    return found


def seen_in_rows(batches, step):
    batch, numbers = batches[step], batches.entries(step)["number"]
    return [
        (numbers[row], batch.inputs[row, : at + 1].tolist(), batch.targets[row, at])
        for row, at in zip(*np.nonzero(batch.targets != IGNORE), strict=True)
    ]


@pytest.mark.parametrize("share", [True, False])
@pytest.mark.parametrize(("rows", "world"), [(8, 1), (3, 1), (4, 3)])
def test_every_target_sees_what_it_would_in_a_row_of_its_own(share, rows, world):
    batches = Batches(branching(41), 8, seed=3)
    ranks = [Trees(batches, 9, rows=rows, share=share, rank=r, world=world) for r in range(world)]
    for number, steps in enumerate(zip(*ranks, strict=True)):
        parts = [part for step in steps for part in step.parts]
        found = [seen for part in parts for seen in seen_in_tree(part)]
        assert sorted(found) == sorted(seen_in_rows(batches, number))
        assert len({tuple(part.shape for part in step.parts) for step in steps}) == 1
        assert all((np.diff(part.index) >= 0).all() for part in parts)
        assert all(part.shape in ranks[0].shapes for part in parts)
        counts = (batches[number].tokens, len(found), sum(len(part.tokens) for part in parts))
        assert (steps[0].tokens, steps[0].trained, steps[0].positions) == counts


def test_a_shared_prefix_is_in_the_row_once_and_a_tail_with_no_target_not_at_all():
    store = Store(8)
    store.add([5, 6, 7, 8, 9], [0, 0, 1, 1, 0])
    store.add([5, 6, 4, 3], [0, 0, 1, 1])
    [part] = Trees(Batches(Split.whole(store), 2))[0].parts
    assert (part.tokens.tolist(), part.ends.tolist()) == ([5, 6, 4, 7], [4, 4, 3, 4])
    assert (part.index.tolist(), part.targets.tolist()) == ([1, 1, 2, 3], [4, 7, 3, 8])


@pytest.mark.parametrize("lengths", [(225, (10, 70), (5, 35)), (0, (5, 40), (35, 360))])
def test_an_epoch_has_little_padding_and_few_shapes(lengths):
    trees = Trees(Batches(chats(1000, *lengths), 8, seed=0))
    parts = [part for step in trees for part in step.parts]
    padding = sum(int((part.positions == 0).sum()) - 1 for part in parts)
    assert padding < 0.05 * sum(len(part.tokens) for part in parts)
    assert len(trees.shapes) <= 24


def test_the_largest_shape_covers_steps_past_the_survey(monkeypatch):
    monkeypatch.setattr("wherry.finetune.data.steps._SURVEYED_STEPS", 2)
    trees = Trees(Batches(branching(60), 4, seed=0), 90)
    shapes = {part.shape for step in trees for part in step.parts}
    assert shapes <= {*trees.shapes} and all(map(trees.largest.covers, shapes))
    assert trees.blank(trees.largest).shape == trees.largest


def test_groups_labels_and_segments_reach_the_row():
    store = Store(8, next_token=False)
    store.add_group([Tokens([1, 2, 3], [1, 0, 0], [0, 0, 1]), Tokens([1, 2])], label=4)
    store.add_group([Tokens([9]), Tokens([8])], label=0)
    [part] = Trees(Batches(Split.whole(store), 2), share=False)[0].parts
    assert part.tokens.tolist() == [1, 2, 3, 1, 2, 9, 8]
    assert part.ends.tolist() == [3, 3, 3, 5, 5, 6, 7]
    assert part.segments.tolist() == [0, 0, 1, 0, 0, 0, 0]
    assert (part.index.tolist(), part.sequences.tolist()) == ([0, 3, 4, 5, 6], [0, 2, 2, 1, 3])
    assert part.labels.tolist() == [4, 0]
