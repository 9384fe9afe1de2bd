"""Static mode: a call is recorded, planned within a byte budget, and then run."""

from wherry._C import Plan
from wherry._engine import BudgetError
from wherry.jit.scripting import export, ignore, is_scripting, is_tracing, script, unused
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
    "export",
    "ignore",
    "is_scripting",
    "is_tracing",
    "script",
    "to_static",
    "unused",
]
