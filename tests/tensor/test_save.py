"""`wherry.save` and `wherry.load`."""

import argparse
import io
import math

import numpy as np
import pytest
import safetensors.torch
import torch

import wherry
from wherry.testing import assert_close


def test_a_checkpoint_comes_back_whole(tmp_path):
    model = wherry.nn.Linear(3, 2)
    optimizer = wherry.optim.AdamW(model.parameters())
    model(wherry.ones(3)).sum().backward()
    optimizer.step()
    odd = [wherry.tensor(math.nan), wherry.ones(0, 2), wherry.ones(2, 3, dtype=wherry.bfloat16).T]
    saved = {
        "model": model.state_dict(),
        "state": optimizer.state_dict(),
        "odd": odd,
        3: ("a", None),
    }
    wherry.save(saved, tmp_path / "run.pt")
    loaded = wherry.load(tmp_path / "run.pt", map_location="cpu", weights_only=True)
    assert loaded.pop(3) == saved.pop(3)
    assert_close(loaded, saved, equal_nan=True)
    model.load_state_dict(loaded["model"])
    optimizer.load_state_dict(loaded["state"])


def test_tied_tensors_are_stored_once_and_stay_tied():
    x, file = wherry.ones(1000, requires_grad=True), io.BytesIO()
    wherry.save([x, x.detach()], file)
    assert len(file.getvalue()) < 5000
    file.seek(0)
    first, second = wherry.load(file)
    assert first.data_ptr() == second.data_ptr() and first.requires_grad > second.requires_grad


def test_safetensors_files_go_both_ways(tmp_path):
    wherry.save({"fc.weight": wherry.eye(2)}, tmp_path / "ours")
    assert safetensors.torch.load_file(tmp_path / "ours")["fc.weight"].equal(torch.eye(2))
    safetensors.torch.save_file({"a": torch.eye(2)}, tmp_path / "theirs")
    assert_close(wherry.load(tmp_path / "theirs"), {"a": wherry.eye(2)})


def test_nothing_is_pickled(tmp_path):
    with pytest.raises(TypeError, match="Linear"):
        wherry.save(wherry.nn.Linear(1, 1), tmp_path / "model")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: data[:-3], "truncated"),
        (lambda data: data.replace(b'"version": 1', b'"version": 2'), "version 2"),
        (lambda data: data.replace(b'"tensors"', b'"tensorz"'), "damaged"),
    ],
)
def test_a_damaged_file_is_named(tmp_path, damage, message):
    path = tmp_path / "x"
    wherry.save(wherry.ones(2), path)
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(ValueError, match=message):
        wherry.load(path)


def test_save_writes_through_a_symbolic_link_and_keeps_the_mode(tmp_path):
    real, link = tmp_path / "real.pt", tmp_path / "latest.pt"
    link.symlink_to("real.pt")
    wherry.save(wherry.zeros(1), link)
    real.chmod(0o600)
    wherry.save(wherry.ones(1), link)
    assert link.is_symlink() and wherry.load(real).tolist() == [1]
    assert real.stat().st_mode & 0o777 == 0o600
    assert sorted(tmp_path.iterdir()) == [link, real]


def test_what_scripts_put_beside_their_weights_comes_back(tmp_path):
    rest = [argparse.Namespace(out=tmp_path, skip={1}), np.bool_(True), wherry.Size([2])]
    wherry.save([np.arange(3, dtype=np.uint32), *rest], tmp_path / "run.pt")
    array, *loaded = wherry.load(tmp_path / "run.pt")
    assert (array.dtype, array.tolist()) == (np.uint32, [0, 1, 2])
    assert loaded == rest and loaded[2].numel() == 2
