"""Tensors on disk: tiles, traffic and faults."""

import pytest
from plan.trials import NO_PASS, assert_same, run, smallest_room, training

import wherry
import wherry.nn.functional as F
from wherry import nn

CLASSES, WIDTH = 4096, 32
TABLE_BYTES = 4 * CLASSES * WIDTH


def language_model(tied=True, clip=None, optimizer=wherry.optim.AdamW, frozen=None):
    def job():
        table, head = nn.Embedding(CLASSES, WIDTH, dtype=frozen), nn.Linear(WIDTH, CLASSES, False)
        up, down = nn.Linear(WIDTH, 512), nn.Linear(512, WIDTH)
        head.weight = table.weight if tied else head.weight
        table.requires_grad_(frozen is None)
        model = nn.ModuleList([table, up, down, head])
        ids, target = wherry.randint(0, CLASSES, (2, 8))
        trained = [p for p in model.parameters() if p.requires_grad]

        def loss():
            return F.cross_entropy(head(down(up(table(ids).float()).tanh())), target)

        return training(model, loss, optimizer(trained, eps=0.01), clip)

    return job


@pytest.mark.parametrize("tied", [True, False])
@pytest.mark.parametrize("clip", [None, 0.1])
@pytest.mark.parametrize("optimizer", [wherry.optim.AdamW, wherry.optim.AdamW8bit])
def test_no_single_tensor_sets_the_floor(tied, clip, optimizer, thresholds, disk_path):
    job = language_model(tied, clip, optimizer)
    options = {"on_disk": disk_path, "offload": disk_path}
    oracle = run(job, passes=NO_PASS)
    thresholds(tile_bytes=65536, room_bytes=TABLE_BYTES * 3 // 4)
    tight = run(job, **options)
    assert_same(tight, oracle, 2e-3)  # Rounding can move an 8-bit moment to the next code.
    assert tight.plan.arena_bytes < TABLE_BYTES


def test_only_what_changes_is_written_and_only_once(thresholds, disk_path):
    thresholds(tile_bytes=32768)
    job = language_model(frozen=wherry.bfloat16)
    outcome = run(job, on_disk=disk_path, offload=disk_path)
    assert_same(outcome, run(job, passes=NO_PASS))
    trained = 4 * (2 * 512 * WIDTH + 512 + WIDTH)
    assert outcome.plan.written_bytes == 3 * trained
    assert outcome.plan.disk_bytes == 3 * trained + TABLE_BYTES // 2
    assert outcome.plan.read_bytes >= outcome.plan.disk_bytes


def test_activations_go_to_disk_where_they_cannot_be_recomputed(thresholds, disk_path):
    def job():
        model = nn.Sequential(*(m for _ in range(12) for m in (nn.Linear(16, 16), nn.Tanh())))
        x = wherry.randn(2048, 16)
        return training(model, lambda: model(x).square().mean())

    passes = {"recompute": False}
    in_memory = smallest_room(job, thresholds, passes=passes)
    oracle = run(job, passes=NO_PASS)
    thresholds(room_bytes=in_memory // 2)
    spilled = run(job, passes=passes, offload=disk_path)
    assert_same(spilled, oracle, 0)
    assert 0 < spilled.plan.written_bytes == spilled.plan.read_bytes <= 12 * 4 * 2048 * 16
    assert "written out, to meet the budget" in spilled.plan.explain()


def test_a_norm_of_order_zero_is_not_taken_in_tiles(thresholds, disk_path):
    with wherry.disk(disk_path):
        weight = nn.Parameter(wherry.ones(64, 64), requires_grad=False)
    norm = wherry.to_static(lambda order: wherry.linalg.vector_norm(weight, order), verify=True)
    assert [norm(order).item() for order in (2, 0, 1)] == pytest.approx([64, 4096, 4096])


def test_a_bad_index_into_a_tiled_table_changes_nothing(thresholds, disk_path):
    with wherry.disk(disk_path):
        table = nn.Embedding(CLASSES, WIDTH)
    before, ids = table.weight.detach().clone(), wherry.tensor([3, CLASSES])
    step, _ = training(table, lambda: table(ids).sum())
    with pytest.raises(IndexError, match=r"4096 is out of range(.|\n)*test_spill.py:\d+"):
        wherry.to_static(step)()
    assert wherry.equal(table.weight, before)


def test_too_little_disk_is_refused_with_the_amount(disk_path):
    with wherry.disk(disk_path):
        weight = nn.Parameter(wherry.empty(1 << 20, 1 << 20), requires_grad=False)
    with pytest.raises(OSError, match="too little disk space: this step needs 4 TiB"):
        wherry.to_static(lambda: weight[0, 0] + weight[0, 1]).plan()
