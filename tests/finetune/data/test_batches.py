import json
import random
import subprocess
import sys

import numpy as np
import pytest

from wherry.finetune.data import IGNORE, Batches, DataError, DataOptions, prepare
from wherry.finetune.data.shuffle import permuted
from wherry.tokenizer import Tokenizer


def numbered(count):
    rng = random.Random(0)
    return json.dumps([f"{i:03}" + "x" * rng.randrange(120) for i in range(count)])


def numbers(batches):
    return [int(bytes(row[:3].tolist())) for batch in batches for row in batch.inputs]


@pytest.mark.parametrize("size", [1, 2, 3, 16, 17, 1000])
def test_shuffle_is_a_permutation(size):
    assert sorted(permuted(np.arange(size), size, "key")) == list(range(size))


def test_shuffle_never_changes():
    """A checkpoint stores only the step, so another order would break resuming."""
    assert permuted(np.arange(10), 10, "epoch 0 0").tolist() == [3, 0, 2, 6, 5, 8, 1, 4, 9, 7]


@pytest.mark.parametrize("size", [15, 16, 17, 32, 33])
def test_every_token_of_a_text_is_a_target_once(load, size):
    text = "".join(chr(65 + i) for i in range(size))
    dataset = load("a.txt", text, length=16)
    [batch] = Batches(dataset.train, 8)
    assert batch.targets[batch.targets != IGNORE].tolist() == [*text.encode()[1:], 256]
    assert batch.inputs[batch.targets != IGNORE].tolist() == list(text.encode())
    assert (dataset.tokens, dataset.train.trained_tokens, batch.trained) == (size + 1, size, size)


def test_an_epoch_uses_each_example_once_and_held_out_ones_never(load):
    dataset = load("a.json", numbered(203), held_out=None)
    batches = Batches(dataset.train, 4, seed=1)
    held = numbers(Batches(dataset.held_out, 4))
    first, second = (numbers(batches[e * 49 + s] for s in range(49)) for e in range(2))
    assert (len(batches), len(held), len(batches[48].inputs)) == (49, 10, 1)
    assert sorted(first + held) == sorted(second + held) == list(range(203))
    assert first != second
    assert first != numbers(Batches(dataset.train, 4, seed=2))
    assert dataset.tokens == dataset.train.tokens + dataset.held_out.tokens
    assert dataset.train.trained_tokens == sum(batch.trained for batch in batches)


def test_a_batch_depends_only_on_its_step(load):
    dataset = load("a.json", numbered(200))
    forward, backward = (Batches(dataset.train, 3, seed=5) for _ in range(2))
    expected = [numbers([forward[step]]) for step in range(150)]
    assert [numbers([backward[step]]) for step in reversed(range(150))] == expected[::-1]


def test_batches_have_few_widths_and_little_padding(load):
    batches = Batches(load("a.json", numbered(256), length=125).train, 8, seed=0)
    widths = [batch.inputs.shape[1] for batch in batches]
    assert set(widths) <= {16, 32, 48, 64, 96, 125}
    assert max(widths) == batches.width
    assert sorted(batches.widths(len(batches)).elements()) == sorted(widths)
    assert sum(batch.tokens for batch in batches) > 0.75 * 8 * sum(widths)


def test_parts_and_shards_hold_the_whole_batch(load):
    batch = Batches(load("a.json", numbered(7)).train, 7, seed=0)[0]
    assert numbers(batch.split(3)) == numbers([batch])
    shards = [batch.shard(rank, 3) for rank in range(3)]
    assert {shard.inputs.shape for shard in shards} == {(3, batch.inputs.shape[1])}
    assert sum(shard.trained for shard in shards) == batch.trained
    rows = [row.tolist() for shard in shards for row in shard.targets[shard.sizes > 0]]
    assert sorted(rows) == sorted(batch.targets.tolist())


def test_eval_data_replaces_the_split_and_enters_the_fingerprint(load, tmp_path):
    (tmp_path / "eval.txt").write_text("held out")
    dataset = load("a.json", numbered(40), held_out=None, eval_data=[tmp_path / "eval.txt"])
    assert (len(dataset.train), dataset.held_out.tokens) == (40, 9)
    others = [load("a.json", numbered(40), held_out=share) for share in (0, 0.1, 0.2)]
    assert len({d.fingerprint for d in [dataset, *others]}) == 4


def test_the_example_view_marks_the_trained_tokens(load):
    view = load("a.csv", "prompt,completion\nHi\x1b,Ça va\n").describe(Tokenizer.of_bytes())
    assert "1 example, 30 tokens, 7 of them in the loss" in view
    assert view.endswith("Hi\\x1b<|im_end|>\n  <|im_start|>assistant\n  [[Ça va<|im_end|>]]")


def test_a_token_outside_the_model_is_refused():
    with pytest.raises(DataError, match=r"pydoc_data.topics: .*only 100 embeddings"):
        prepare(DataOptions(), Tokenizer.of_bytes(), 64, vocab_size=100)


def test_long_reading_reports_progress(monkeypatch, tmp_path):
    monkeypatch.setattr("wherry.finetune.data.encoder.STATUS_SECONDS", 0)
    (tmp_path / "a.txt").write_text("x" * 1000)
    lines = []
    prepare(DataOptions(tmp_path / "a.txt"), Tokenizer.of_bytes(), 64, status=lines.append).close()
    assert lines[-1].endswith(" 1,001 tokens so far")


MEMORY_PROBE = """
import re, sys
from wherry.finetune.data import DataOptions, prepare
from wherry.tokenizer import Tokenizer
for path in sys.argv[1:]:
    prepare(DataOptions(path), Tokenizer.of_bytes(), 512).close()
    print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_memory_does_not_grow_with_one_huge_line(tmp_path):
    paths = [tmp_path / "small.txt", tmp_path / "large.txt"]
    for path, words in zip(paths, (10_000, 160_000), strict=True):
        path.write_text("word " * words)
    output = subprocess.check_output([sys.executable, "-c", MEMORY_PROBE, *paths], text=True)
    small, large = map(int, output.split())
    assert large - small < 2048  # KiB; the ids alone take 3,125, and one pass over 100,000
