"""PyTorch's OpInfo list. A few entries run by default, and all of them with --slow."""

from pathlib import Path

import pytest

RECORDED = dict(
    line.split() for line in (Path(__file__).parent / "opinfo.txt").read_text().splitlines()
)
QUICK = (
    *("index_fill", "cov", "tensordot", "linalg.solve", "linalg.cholesky", "linalg.det", "qr"),
    *("linalg.eigvalsh", "index_reduce.mean", "nn.functional.multi_margin_loss", "trapezoid"),
)


@pytest.mark.parametrize(
    "names",
    [*([name] for name in QUICK), pytest.param(RECORDED, marks=pytest.mark.slow)],
    ids=[*QUICK, "all"],
)
def test_entries_have_the_outcomes_that_are_documented(names):
    import opinfo  # Here, since it takes seconds, and collection would pay them in every run.

    found = {name: opinfo.outcome(name) for name in names}
    assert found == {name: RECORDED[name] for name in names}, "run python tests/tensor/opinfo.py"


def test_the_record_covers_the_list():
    import opinfo

    assert RECORDED.keys() == opinfo.ENTRIES.keys()
