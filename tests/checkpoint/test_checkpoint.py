import errno
import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

import wherry
from wherry import checkpoint, nn
from wherry._io import tensor_file
from wherry._io.files import locked

STORED = Path(__file__).parent / "formats"


class Run:
    def __init__(self, seed=0, width=5, optimizer=None):
        wherry.manual_seed(seed)
        self.model = nn.Sequential(
            nn.Linear(3, width), nn.BatchNorm1d(width), nn.Dropout(0.3), nn.Linear(width, 1)
        )
        self.optimizer = (optimizer or wherry.optim.AdamW)(self.model.parameters(), lr=0.1)
        self.scheduler = wherry.optim.lr_scheduler.StepLR(self.optimizer, 2, gamma=0.5)
        self.parts = (self.model, self.optimizer, self.scheduler)

    def train(self, steps):
        for _ in range(steps):
            self.model(wherry.randn(8, 3)).square().mean().backward()
            self.optimizer.step()
            self.optimizer.zero_grad()
            self.scheduler.step()
        return self

    def state(self):
        return {name: tensor.tolist() for name, tensor in self.model.state_dict().items()}


def files(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture
def saved(tmp_path):
    checkpoint.save(tmp_path, *Run().train(3).parts, extra={"step": 3})
    return tmp_path


def test_resumed_run_is_bit_identical(saved):
    unbroken = Run().train(7)
    resumed = Run(seed=1)
    assert checkpoint.load(saved, *resumed.parts) == {"step": 3}
    assert resumed.train(4).state() == unbroken.state()


def test_extra_keeps_its_types(tmp_path):
    extra = {"a": (1, [2.5, None]), "b": {3: "x", (1, 2): float("inf")}, "c": {"tensor": "d"}}
    checkpoint.save(tmp_path, Run().model, extra={**extra, "t": wherry.tensor([1, 2])})
    assert checkpoint.peek(tmp_path) == {**extra, "t": None}
    assert checkpoint.load(tmp_path, Run().model)["t"].tolist() == [1, 2]
    with pytest.raises(TypeError, match="extra/f is a object"):
        checkpoint.save(tmp_path, Run().model, extra={"f": object()})


def test_only_the_newest_stays_and_leftovers_are_reclaimed(saved):
    (saved / "tensors-2.safetensors.partial").write_text("a killed save")
    (saved / "tensors-7.safetensors").write_text("never made current")
    (saved / "notes.txt").write_text("the user's")
    checkpoint.save(saved, *Run().parts)
    assert sorted(files(saved)) == ["checkpoint.json", "notes.txt", "tensors-2.safetensors"]


def test_failure_at_any_sync_leaves_a_whole_checkpoint(saved, monkeypatch):
    states = {3: Run().train(3).state(), 4: Run().train(4).state()}
    seen, real = [], os.fsync
    for allowed in range(5):
        calls = iter(range(100))

        def fsync(descriptor, calls=calls, allowed=allowed):
            if next(calls) == allowed:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            real(descriptor)

        monkeypatch.setattr(os, "fsync", fsync)
        with pytest.raises(OSError, match="No space left"):
            checkpoint.save(saved, *Run().train(4).parts, extra={"step": 4})
        run = Run(seed=1)
        seen.append(checkpoint.load(saved, *run.parts)["step"])
        assert run.state() == states[seen[-1]]
    assert seen == [3, 3, 3, 4, 4]


def test_nan_never_replaces_a_checkpoint(saved):
    before, run = files(saved), Run()
    with wherry.no_grad():
        run.model[3].weight[0, 1] = float("nan")
    with pytest.raises(FloatingPointError, match="3.weight"):
        checkpoint.save(saved, *run.parts)
    assert files(saved) == before


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        ("tensors-1.safetensors", lambda data: data[:-1], "truncated"),
        (
            "tensors-1.safetensors",
            lambda data: data[:-9] + bytes([data[-9] ^ 1]) + data[-8:],
            "altered",
        ),
        ("checkpoint.json", lambda data: data[:-40], "not valid JSON"),
        ("checkpoint.json", lambda data: data.replace(b"0.999", b"0.998"), "altered"),
        (
            "checkpoint.json",
            lambda data: data.replace(b'"version": 1', b'"version": 2'),
            "version 2",
        ),
        ("checkpoint.json", lambda data: b"{}", "not a wherry checkpoint"),
        ("checkpoint.json", lambda data: b"[" * 100_000, "nested too deeply"),
    ],
)
def test_damage_is_named_and_changes_nothing(saved, name, damage, message):
    (saved / name).write_bytes(damage((saved / name).read_bytes()))
    run = Run(seed=1)
    before = run.state()
    with pytest.raises(checkpoint.CheckpointError, match=message):
        checkpoint.load(saved, *run.parts)
    assert run.state() == before


def test_other_model_or_optimizer_is_named(saved):
    with pytest.raises(checkpoint.CheckpointError, match=r"0.weight is .*\[5, 3\].*\[6, 3\]"):
        checkpoint.load(saved, Run(width=6).model)
    with pytest.raises(checkpoint.CheckpointError, match="AdamW, not SGD"):
        checkpoint.load(saved, *Run(optimizer=wherry.optim.SGD).parts)


def test_folder_in_use_is_refused(saved):
    with locked(saved), pytest.raises(RuntimeError, match="in use"):
        checkpoint.save(saved, *Run().parts)


@pytest.mark.parametrize("version", range(1, checkpoint.manifest.VERSION + 1))
def test_every_format_version_still_loads(tmp_path, version):
    folder = shutil.copytree(STORED / f"v{version}", tmp_path / "copy")
    run = Run(seed=1)
    assert checkpoint.load(folder, *run.parts) == {"step": 3}
    expected = json.loads((folder / "weights-after-step-7.json").read_text())
    np.testing.assert_allclose(run.train(4).state()["3.weight"], expected, atol=1e-4)


def test_safetensors_reads_what_is_written_in_chunks(tmp_path, monkeypatch):
    monkeypatch.setattr(tensor_file, "CHUNK_BYTES", 64)
    arrays = {
        "odd": np.arange(3, dtype=np.uint8),
        "transposed": np.arange(77, dtype=np.float32).reshape(7, 11).T,
        "scalar": np.array(2.5),
        "empty": np.zeros((0, 4), np.int64),
        "flags": np.array([True, False]),
    }
    outgoing = {name: tensor_file.Outgoing.of(wherry.from_numpy(a)) for name, a in arrays.items()}
    tensor_file.write_tensors(tmp_path / "t", outgoing)
    with tensor_file.TensorFile(tmp_path / "t") as file:
        for name, array in load_file(tmp_path / "t").items():
            np.testing.assert_array_equal(array, arrays[name], strict=True)
            np.testing.assert_array_equal(file.read(name).numpy(), array, strict=True)


def test_state_on_disk_never_passes_through_memory_whole(disk_path):
    def make():
        with wherry.disk(str(disk_path / "scratch")):
            model = nn.ParameterList([nn.Parameter(wherry.zeros(2048, 1024))])
        return model, wherry.optim.AdamW(model.parameters())

    model, optimizer = make()
    optimizer.state[model[0]] = {"exp_avg": wherry.zeros_like(model[0])}
    with wherry.no_grad():
        model[0][-1].fill_(1.0)
        optimizer.state[model[0]]["exp_avg"][-1].fill_(2.0)
    wherry.memory.reset_peak()
    before = wherry.memory.allocated()
    checkpoint.save(disk_path / "saved", model, optimizer)
    model, optimizer = make()
    checkpoint.load(disk_path / "saved", model, optimizer)
    assert wherry.memory.peak() - before < model[0].nbytes / 2
    assert model[0][-1].sum().item() == 1024
    assert optimizer.state[model[0]]["exp_avg"][-1].sum().item() == 2048


def test_optimizer_state_may_be_nested(tmp_path):
    run, resumed = Run().train(1), Run(seed=1)
    history = {"fast": [wherry.ones(2), (wherry.arange(3),)], "slow": {"count": 3}}
    run.optimizer.state[run.model[0].weight]["history"] = history
    run.optimizer.state["shared"] = {"norm": wherry.ones(1)}
    run.optimizer.param_groups[0]["anchor"] = {"at": wherry.ones(2)}
    checkpoint.save(tmp_path, *run.parts)
    checkpoint.load(tmp_path, *resumed.parts)
    wherry.testing.assert_close(
        resumed.optimizer.state_dict()["state"], run.optimizer.state_dict()["state"]
    )
    assert resumed.optimizer.param_groups[0]["anchor"]["at"].tolist() == [1, 1]
