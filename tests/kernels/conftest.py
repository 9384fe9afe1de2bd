import pytest

import wherry


@pytest.fixture
def set_threads():
    before = wherry.get_num_threads()
    yield wherry.set_num_threads
    wherry.set_num_threads(before)
