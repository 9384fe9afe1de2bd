"""What the built-in layers share."""

from __future__ import annotations

from typing import Any, ClassVar

import wherry
from wherry import _C
from wherry.nn.modules.module import Module
from wherry.nn.parameter import Parameter

DType = _C.dtype | None


class Layer(Module):
    """A module whose `repr` lists the attributes named in `_shown`."""

    _shown: ClassVar[tuple[str, ...]] = ()

    def extra_repr(self) -> str:
        return ", ".join(f"{name}={getattr(self, name)!r}" for name in self._shown)

    def _new_parameter(
        self, name: str, shape: tuple[int, ...], device: Any, dtype: DType, wanted: bool = True
    ) -> None:
        """Registers zeros that take no memory until they are touched, or None."""
        data = wherry.empty(shape, device=device, dtype=dtype) if wanted else None
        self.register_parameter(name, None if data is None else Parameter(data))
