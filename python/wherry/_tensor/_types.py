"""Sizes, devices, memory formats and the limits of dtypes."""

from __future__ import annotations

import enum
import math
from typing import Any, SupportsIndex, overload

from wherry import _C


class Size(tuple[int, ...]):
    """A tensor's shape."""

    __slots__ = ()

    def numel(self) -> int:
        return math.prod(self)

    @overload
    def __getitem__(self, key: SupportsIndex) -> int: ...
    @overload
    def __getitem__(self, key: slice) -> Size: ...
    def __getitem__(self, key: Any) -> Any:
        item: Any = tuple.__getitem__(self, key)
        return Size(item) if type(key) is slice else item

    def __add__(self, other: tuple[Any, ...]) -> Size:
        return Size(tuple.__add__(self, other))

    def __repr__(self) -> str:
        return f"wherry.Size({list(self)})"


_DEVICE_TYPES = ("cpu", "cuda", "hip", "hpu", "meta", "mps", "mtia", "xla", "xpu")


class device(str):
    """Names a device. Any can be named, but tensors live on the CPU alone.

    It is a string so that a PyTorch tensor's `to` takes it too.
    """

    type: str = "cpu"
    index: int | None  # type: ignore[assignment]

    def __new__(cls, type: str = "cpu", index: int | None = None) -> device:
        kind, colon, number = str(type).partition(":")
        if kind not in _DEVICE_TYPES or (colon and not number.isdecimal()):
            raise RuntimeError(f"there is no device {type!r}; wherry runs on 'cpu'")
        index = int(number) if number else index
        self = super().__new__(cls, kind if index is None else f"{kind}:{index}")
        self.type, self.index = kind, index
        return self

    def __repr__(self) -> str:
        return f"device(type={self.type!r}" + (
            ")" if self.index is None else f", index={self.index})"
        )

    def __eq__(self, other: object) -> bool:
        return isinstance(other, device) and str(other) == str(self)

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = str.__hash__

    def __enter__(self) -> device:
        check_device(self)
        return self

    def __exit__(self, *_: object) -> None:
        return None


CPU = device("cpu")


def check_device(where: str | None) -> None:
    if where is not None and where is not CPU and device(where).type != "cpu":
        raise RuntimeError(f"wherry runs on the CPU only, so there is no device {str(where)!r}")


class _Constant(enum.Enum):
    def __repr__(self) -> str:
        return f"wherry.{self.name}"

    __str__ = __repr__


class layout(_Constant):
    strided = 0


class memory_format(_Constant):
    contiguous_format = 0
    preserve_format = 1
    channels_last = 4
    channels_last_3d = 5

    def strides(self, shape: tuple[int, ...]) -> list[int]:
        """The strides of a dense tensor in this format."""
        order = list(range(len(shape)))
        if self is memory_format.preserve_format:
            raise RuntimeError("preserve_format names no layout by itself")
        if self is not memory_format.contiguous_format:
            if len(shape) != self.value:
                raise RuntimeError(f"{self.name} needs {self.value} dimensions, not {list(shape)}")
            order.append(order.pop(1))
        return dense_strides(shape, order)


def dense_strides(shape: tuple[int, ...], order: list[int]) -> list[int]:
    """Strides without gaps, for dimensions listed from the outermost to the innermost."""
    strides, step = [0] * len(shape), 1
    for dim in reversed(order):
        strides[dim] = step
        step *= max(shape[dim], 1)
    return strides


_PYTHON_TYPES = {float: _C.float64, int: _C.int64, bool: _C.bool}


def as_dtype(given: Any) -> Any:
    """Python's `float`, `int` and `bool` name dtypes too. Anything else is left as it is."""
    return _PYTHON_TYPES.get(given, given) if isinstance(given, type) else given


class _Defaults:
    dtype: _C.dtype = _C.float32


defaults = _Defaults()

# The bits of the fraction, and the greatest exponent.
_FLOATS = {"float16": (10, 15), "bfloat16": (7, 127), "float32": (23, 127), "float64": (52, 1023)}


class finfo:
    """The limits of a floating-point dtype."""

    def __init__(self, type: _C.dtype | None = None) -> None:
        type = type or defaults.dtype
        if not type.is_floating_point:
            raise TypeError(f"finfo needs a floating-point dtype; use iinfo for {type}")
        fraction, exponent = _FLOATS[type.name]
        self.dtype = type.name
        self.bits = 8 * type.itemsize
        self.eps = math.ldexp(1, -fraction)
        self.max = math.ldexp(2 - self.eps, exponent)
        self.min = -self.max
        self.tiny = self.smallest_normal = math.ldexp(1, 1 - exponent)
        self.resolution = float(f"1e-{int(fraction * math.log10(2))}")

    def __repr__(self) -> str:
        return f"finfo(min={self.min:g}, max={self.max:g}, eps={self.eps:g}, dtype={self.dtype})"


class iinfo:
    """The limits of an integer dtype."""

    dtype: str
    min: int
    max: int

    def __init__(self, type: _C.dtype) -> None:
        if type.is_floating_point or type == _C.bool:
            raise TypeError(f"iinfo needs an integer dtype, not {type}")
        self.dtype = type.name
        self.bits = 8 * type.itemsize
        self.min = -(1 << self.bits - 1) if type.is_signed else 0
        self.max = self.min + (1 << self.bits) - 1

    def __repr__(self) -> str:
        return f"iinfo(min={self.min}, max={self.max}, dtype={self.dtype})"
