"""Ordinary training scripts, run with nothing changed but the name of the package."""

import functools
import re
from pathlib import Path

import numpy as np
import pytest
import torch

import wherry

FILES = sorted((Path(__file__).parent / "programs").glob("*.py"))
SCRIPTS = {
    name: path
    for path in FILES
    for name in re.findall(r"^def (\w+)\(job\)", path.read_text(), re.M)
}


class Job:
    """Gives a script the same weights and data on either package, and keeps what it reports."""

    def __init__(self, package, static, folder):
        self.package, self.folder = package, folder
        self.step = wherry.to_static if static else lambda function: function
        self.rng = np.random.default_rng(0)
        self.seen = []

    def randn(self, *shape):
        return self.package.from_numpy(self.rng.standard_normal(shape, np.float32))

    def randint(self, high, *shape):
        return self.package.from_numpy(self.rng.integers(0, high, shape))

    def start(self, model):
        for parameter in model.parameters():
            scale = parameter[0].numel() ** -0.5 if parameter.ndim > 1 else 0.5
            parameter.data.copy_(self.randn(*parameter.shape) * scale)
        return model

    def show(self, *values):
        for value in values:
            is_tensor = self.package.is_tensor(value)
            self.seen.append(np.array(value.tolist() if is_tensor else value, np.float64))

    def train(self, model, loss, optimizer=None, after=None):
        optimizer = optimizer or self.package.optim.SGD(model.parameters(), 0.05, momentum=0.9)

        @self.step
        def step():
            optimizer.zero_grad()
            value = loss()
            value.backward()
            optimizer.step()
            if after:
                after()
            return value

        self.show(*(step().item() for _ in range(3)), *model.state_dict().values())


@functools.cache
def load(path, package):
    scope = {"__name__": path.stem}
    exec(compile(re.sub(r"\btorch\b", package.__name__, path.read_text()), path, "exec"), scope)
    return scope


def run(name, package, static, folder):
    job = Job(package, static, folder)
    load(SCRIPTS[name], package)[name](job)
    return job.seen


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", SCRIPTS)
def test_script_gives_the_numbers_of_pytorch(name, tmp_path):
    expected = run(name, torch, False, tmp_path)
    assert expected
    for static in (False, True):
        found = run(name, wherry, static, tmp_path)
        for index, (ours, theirs) in enumerate(zip(found, expected, strict=True)):
            where = f"value {index}, static={static}"
            assert ours.shape == theirs.shape, where
            np.testing.assert_allclose(ours, theirs, rtol=1e-3, atol=1e-3, err_msg=where)
