"""The budget, on the whole process. Most tests need a fresh one."""

import json
import threading
from pathlib import Path

import pytest
from plan.trials import training

import wherry
import wherry.nn.functional as F
from wherry import _C, nn

MIB = 2**20
PREAMBLE = """
import json, os, sys
import wherry
import wherry.nn.functional as F
from wherry import nn
from wherry.memory import resident, resident_peak

def make(width, depth=6):
    layers = [m for _ in range(depth) for m in (nn.Linear(width, width), nn.Tanh())]
    model = nn.Sequential(nn.Embedding(500, width), *layers, nn.Linear(width, 500))
    optimizer = wherry.optim.AdamW(model.parameters())

    def step(ids):
        optimizer.zero_grad()
        loss = F.cross_entropy(model(ids), ids)
        loss.backward()
        optimizer.step()
        return loss

    return step

def minimum(step, *args, **options):
    try:
        wherry.to_static(step, memory="1MiB", **options).plan(*args)
    except wherry.BudgetError as error:
        return error.minimum_bytes
"""


@pytest.fixture
def measured(run_python):
    return lambda code, *args: json.loads(run_python(PREAMBLE + code, *args))


@pytest.mark.parametrize("threads", [1, 2, 64])
def test_the_minimum_holds_in_another_process_and_the_prediction_is_close(threads, measured):
    code = """
wherry.set_num_threads(int(sys.argv[1]))
step, ids = make(64), wherry.randint(0, 500, (32768,))
if len(sys.argv) == 2:
    print(minimum(step, ids))
else:
    static = wherry.to_static(step, memory=int(sys.argv[2]))
    predicted = static.plan(ids).peak_bytes
    for _ in range(2):
        static(ids)
    print([predicted, resident_peak()])
"""
    budget = measured(code, threads)
    predicted, peak = measured(code, threads, budget)
    assert predicted - 24 * MIB <= peak <= predicted <= budget


def test_the_minimum_of_a_step_that_reads_its_loss_midway_is_the_whole_steps(measured):
    code = """
model = nn.Linear(2048, 2048)
optimizer = wherry.optim.AdamW(model.parameters())

def step(x):
    optimizer.zero_grad()
    loss = model(x).square().mean()
    (loss / loss.item()).backward()
    optimizer.step()

if len(sys.argv) == 1:
    print(minimum(step, wherry.ones(64, 2048)))
else:
    static = wherry.to_static(step, memory=int(sys.argv[1]))
    for _ in range(2):
        static(wherry.ones(64, 2048))
    print(resident_peak())
"""
    budget = measured(code)
    assert measured(code, budget) <= budget


def test_a_refused_step_that_waits_for_a_real_value_ends():
    def step(x):
        while (x - 1).sum().item() != 0:
            pass

    with pytest.raises(wherry.BudgetError, match="may need more"):
        wherry.to_static(step, memory="2MiB")(wherry.ones(4))


def test_passing_the_budget_between_two_calls_gives_one_warning(measured):
    counts = measured("""
import warnings
step, counts = wherry.to_static(lambda x: x * 2, memory=resident() + (40 << 20)), []
with warnings.catch_warnings(record=True) as caught:
    warnings.simplefilter("always")
    for elements in (1, 20_000_000, 1, 1):
        step(wherry.ones(8))
        counts.append(sum(w.category is wherry.memory.BudgetWarning for w in caught))
        wherry.ones(elements).sum().item()
print(counts)
""")
    assert counts == [0, 0, 1, 1]


def test_the_prediction_without_a_budget(measured):
    predicted, peak = measured("""
static, ids = wherry.to_static(make(256)), wherry.randint(0, 500, (8192,))
predicted = static.plan(ids).peak_bytes
for _ in range(3):
    static(ids)
print([predicted, resident_peak()])
""")
    assert predicted - 24 * MIB <= peak <= predicted


def test_a_model_larger_than_the_budget_trains_from_disk(measured, disk_path):
    budget, peak, first, second = measured(
        """
with wherry.disk(sys.argv[1]):
    step = make(1024, 10)
ids = wherry.randint(0, 500, (32,))
budget = minimum(step, ids, offload=sys.argv[1])
static = wherry.to_static(step, memory=budget, offload=sys.argv[1])
losses = [static(ids).item() for _ in range(2)]
print([budget, resident_peak(), *losses])
""",
        disk_path,
    )
    assert peak <= budget < 3 * 40 * MIB
    assert second < first


def test_state_moves_to_disk_when_only_the_parameters_fit(measured, disk_path):
    budget, peak, written, losses = measured(
        """
wherry.manual_seed(0)
step, ids = make(1024, 8), wherry.randint(0, 500, (32,))
budget = resident() + (60 << 20)
static = wherry.to_static(step, memory=budget, offload=sys.argv[1])
losses = [static(ids).item() for _ in range(3)]
figures = [budget, resident_peak(), static.last_plan.written_bytes]
wherry.manual_seed(0)
step = make(1024, 8)
print([*figures, [losses, [step(ids).item() for _ in range(3)]]])
""",
        disk_path,
    )
    assert peak <= budget
    assert 64 * MIB <= written < 80 * MIB
    assert losses[0] == pytest.approx(losses[1], rel=1e-4)


def test_changing_lengths_stay_flat_and_within_the_budget(measured):
    budget, peak, early, late = measured("""
step = make(16, 2)
budget = resident() + (40 << 20)
static, seen = wherry.to_static(step, memory=budget), []
for call in range(400):
    static(wherry.randint(0, 500, (1 + call * 37 % 400,)))
    seen.append(resident())
print([budget, resident_peak(), max(seen[:100]), max(seen)])
""")
    assert peak <= budget
    assert late - early < 2 * MIB


def test_eager_work_between_steps_gets_the_arena(measured):
    budget, peak = measured("""
step, ids = make(64), wherry.randint(0, 500, (65536,))
budget = resident() + (140 << 20)
static = wherry.to_static(step, memory=budget)
for _ in range(2):
    static(ids)
    wherry.ones(25 << 20).sum()
print([budget, resident_peak()])
""")
    assert peak <= budget


@pytest.mark.parametrize("memory", ["None", "resident() + (140 << 20)"])
def test_the_next_batch_costs_the_arena_only_its_own_size(measured, memory):
    arena, lost, grown = measured(f"""
step, ids = make(64), wherry.randint(0, 500, (65536,))
static = wherry.to_static(step, memory={memory})
for _ in range(2):
    static(ids)
held, peak = resident(), resident_peak()
batch = wherry.ones(1 << 20)
del batch
wherry._C.release_cache()
lost = held - resident()
static(ids)
print([static.last_plan.arena_bytes, lost, resident_peak() - peak])
""")
    assert arena > 64 * MIB
    assert lost < 8 * MIB
    assert grown < 2 * MIB


def test_a_forked_child_trains(measured):
    status = measured("""
static, ids = wherry.to_static(make(64), memory="1GiB"), wherry.randint(0, 500, (2048,))
first = static(ids).item()
if (child := os.fork()) == 0:
    os._exit(0 if static(ids).item() < first else 1)
print(os.waitpid(child, 0)[1])
""")
    assert status == 0


def small_job(seed=0):
    generator = wherry.Generator().manual_seed(seed)
    model = nn.Linear(256, 256)
    model.load_state_dict({k: wherry.zeros_like(v) for k, v in model.state_dict().items()})
    x, target = wherry.randn(512, 256, generator=generator), wherry.arange(512) % 256
    return training(model, lambda: F.cross_entropy(model(x), target))


def test_a_refusal_says_what_holds_the_bytes():
    step, state = small_job()
    with pytest.raises(wherry.BudgetError) as refusal:
        wherry.to_static(step, memory="2MiB")()
    needs, breakdown, advice = str(refusal.value).splitlines()
    assert needs.endswith("and the budget is 2 MiB.")
    assert "parameters 257 KiB, optimizer state 257 KiB" in breakdown
    assert "offload=" in advice
    assert not any(tensor.any() for tensor in state())


@pytest.mark.filterwarnings("ignore::wherry.memory.BudgetWarning")
def test_memory_taken_between_calls_is_counted():
    step, _ = small_job()
    wherry.memory.trim()
    static = wherry.to_static(step, memory=wherry.memory.resident() + 64 * MIB)
    static()
    taken = wherry.ones(32 * MIB)
    with pytest.raises(wherry.BudgetError):
        static()
    del taken
    static()


def test_the_plan_cache_is_bounded():
    static = wherry.to_static(lambda x: x + 1)
    for size in (*range(1, 100), 99):
        made = _C.plans_made()
        static(wherry.ones(size))
    assert _C.plans_made() == made
    static(wherry.ones(1))
    assert _C.plans_made() == made + 1


def test_an_error_names_the_line_of_this_call_and_not_of_the_cached_plan():
    table = wherry.ones(4, 2)
    wherry.to_static(lambda ids: F.embedding(ids, table))(wherry.tensor([1]))

    def other(ids):
        return F.embedding(ids, table)

    line = f"{Path(__file__).name}:{other.__code__.co_firstlineno + 1}"
    with pytest.raises(IndexError, match=line):
        wherry.to_static(other)(wherry.tensor([4]))


def test_two_threads_train_at_once():
    def train(seed, results):
        static = wherry.to_static(small_job(seed)[0])
        results[seed] = [static().item() for _ in range(40)]

    alone, together = {}, {}
    threads = [threading.Thread(target=train, args=(seed, together)) for seed in (1, 2)]
    for seed in (1, 2):
        train(seed, alone)
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert together == alone


def test_pack_keeps_live_buffers_apart():
    assert wherry.memory.pack([(0, 2, 8), (2, 4, 8), (1, 3, 4)], capacity=12) == [0, 0, 8]
    with pytest.raises(ValueError, match="negative size"):
        wherry.memory.pack([(0, 1, -1)])


def test_an_interrupt_stops_the_run_and_leaves_the_arena_usable(measured):
    stopped, leaked, loss = measured("""
import signal
static, ids = wherry.to_static(make(64)), wherry.randint(0, 500, (64,))
static(ids)

def endless(x):
    for _ in range(2000):
        x = (x @ x).tanh()
    signal.setitimer(signal.ITIMER_REAL, 0.3)
    return x

signal.signal(signal.SIGALRM, signal.default_int_handler)
x = wherry.ones(1024, 1024)
before = wherry.memory.allocated()
try:
    wherry.to_static(endless)(x)
    stopped = 0
except KeyboardInterrupt:
    stopped = 1
print([stopped, wherry.memory.allocated() - before, static(ids).item()])
""")
    assert (stopped, leaked) == (1, 0)
    assert 0 < loss < 10


def test_a_disk_that_refuses_space_changes_no_tensor(measured, disk_path):
    wanted, loss, refused = measured(
        """
import resource, signal
ids = wherry.randint(0, 500, (32,))
wherry.manual_seed(0)
wanted = make(256)(ids).item()
wherry.manual_seed(0)
with wherry.disk(sys.argv[1]):
    static = wherry.to_static(make(256), offload=sys.argv[1])
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
limits = resource.getrlimit(resource.RLIMIT_FSIZE)
resource.setrlimit(resource.RLIMIT_FSIZE, (3 << 20, limits[1]))
try:
    static(ids)
    refused = ""
except OSError as error:
    refused = str(error)
resource.setrlimit(resource.RLIMIT_FSIZE, limits)
print(json.dumps([wanted, static(ids).item(), refused]))
""",
        disk_path,
    )
    assert "offload folder" in refused
    assert loss == pytest.approx(wanted, rel=1e-5)
