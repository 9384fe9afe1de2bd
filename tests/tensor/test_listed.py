"""The generated lists of the API are current."""

import pytest

import describe_api


@pytest.mark.parametrize("path", describe_api.FILES)
def test_generated_file_is_current(path):
    contents = (describe_api.ROOT / path).read_text()
    assert contents == describe_api.FILES[path](), "run python tools/describe_api.py"
