"""Static mode: a call is recorded, planned within a byte budget, and then run."""

from wherry._C import Plan
from wherry._engine import BudgetError
from wherry.jit.static import StaticFunction, compile, to_static
from wherry.jit.views import Hazard, ViewHazardError, ViewHazardWarning, check_views

__all__ = [
    "BudgetError",
    "Hazard",
    "Plan",
    "StaticFunction",
    "ViewHazardError",
    "ViewHazardWarning",
    "check_views",
    "compile",
    "is_scripting",
    "is_tracing",
    "to_static",
]


def is_scripting() -> bool:
    """False: under `to_static`, a function runs as ordinary Python on every call."""
    return False


is_tracing = is_scripting
