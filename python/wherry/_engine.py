"""Tells the extension what it must know of the package."""

import os

from wherry import _C


class BudgetError(RuntimeError):
    """No plan fits the memory budget."""

    __module__ = "wherry"

    #: A budget that would work.
    minimum_bytes: int


_PACKAGE = os.path.dirname(__file__) + os.sep
# Reports name lines of the bundled models and training loops as they do the user's own.
_SHOWN = [_PACKAGE + name + os.sep for name in ("models", "finetune", "generation")]

_C.register_budget_error(BudgetError)
_C.set_package_folders(_PACKAGE, _SHOWN)
