import functools

import pytest


@pytest.fixture(scope="session")
def folder_of(tmp_path_factory):
    """The shared folder of one of `model_folders.KINDS`; copy it before changing it."""
    from model_folders import write_model

    return functools.cache(lambda kind: write_model(tmp_path_factory.mktemp(kind), kind))
