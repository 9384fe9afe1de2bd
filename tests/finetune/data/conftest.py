import contextlib

import pytest

from wherry.finetune.data.decoding import Guesser


@pytest.fixture(scope="module")
def _guesser():
    with Guesser() as guess:
        yield guess


@pytest.fixture(autouse=True)
def _one_chardet_process(_guesser, monkeypatch):
    """Starting one for each small file would be most of these tests' time."""

    class Kept(contextlib.ExitStack):
        __call__ = staticmethod(_guesser)

    monkeypatch.setattr("wherry.finetune.data.files.Guesser", Kept)
