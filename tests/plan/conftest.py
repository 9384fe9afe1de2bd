import pytest

from wherry import _C


@pytest.fixture
def thresholds():
    """thresholds(**sizes) makes the passes act on small programs, until the test ends."""

    def lower(**sizes):
        small = {"logits_bytes": 0, "redo_bytes": 0, "tile_bytes": 2048, "tile_rows": 4}
        _C.set_plan_thresholds(**{**small, **sizes})

    lower()
    yield lower
    _C.set_plan_thresholds()
