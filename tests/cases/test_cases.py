"""Runs every regression case in eager and in static mode."""

import pytest
import regression_cases

import wherry

CASES = {
    name.removeprefix("case_"): case
    for name, case in vars(regression_cases).items()
    if name.startswith("case_")
}


@pytest.mark.parametrize("mode", ["eager", "static"])
@pytest.mark.parametrize("name", CASES)
def test_case(name, mode):
    CASES[name](wherry, wherry.to_static if mode == "static" else lambda function: function)
