"""A small training step, and profiles of it."""

import gc
import json

import pytest

import wherry
from wherry import nn
from wherry.nn import functional as F
from wherry.profiler import Profiler, RecordEvent


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.up = nn.Linear(64, 512)
        self.down = nn.Linear(512, 10)

    def forward(self, x):
        return self.down(F.gelu(self.up(x)))


@pytest.fixture
def train_step():
    gc.collect()
    wherry.manual_seed(0)
    model = Net()
    optimizer = wherry.optim.AdamW(model.parameters())
    x, y = wherry.randn(256, 64), wherry.randint(0, 10, (256,))

    def step():
        optimizer.zero_grad()
        loss = F.cross_entropy(model(x), y)
        loss.backward()
        optimizer.step()
        return loss

    return step


@pytest.fixture
def profile_of():
    def run(step, steps=3, **options):
        step()
        wherry.memory.reset_peak()
        with Profiler(**options) as profiler:
            for _ in range(steps):
                step()
                profiler.step()
        return profiler

    return run


@pytest.fixture
def odd_names():
    return [
        'say "hi" \\ there',
        "tab\tline\nbell\x07nul\x00escape\x1b[2J",
        "</script><script>document['title']='run'</script><!--",
        "<img src=x onerror=\"document['title']='run'\"><b>{{scripts}}</b>",
        "🚣 船 \u2028 שלום",
    ]


@pytest.fixture
def odd_profile(odd_names):
    with Profiler() as profiler:
        for name in odd_names:
            with RecordEvent(name):
                layer = nn.ModuleDict({name: nn.Linear(4, 4)})
                layer.forward = layer[name].__call__
                kept = layer(wherry.ones(20_000, 4))
    del kept
    return profiler


@pytest.fixture
def trace_path(tmp_path, train_step, profile_of):
    profile_of(train_step).export(tmp_path / "trace.json")
    return tmp_path / "trace.json"


@pytest.fixture
def events_of(tmp_path):
    """The events of a category, as Python's own strict JSON reader sees the exported file."""

    def refuse(constant):
        raise AssertionError(f"{constant} is not JSON")

    def read(profiler, category=None):
        profiler.export(tmp_path / "events.json")
        trace = json.loads((tmp_path / "events.json").read_text("utf-8"), parse_constant=refuse)
        return [e for e in trace["traceEvents"] if category in (None, e.get("cat"))]

    return read
