"""The tensor class. `methods.py` adds the methods that are built on the functions."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator
from typing import Any, ClassVar, Self, overload

from wherry import _C, _ops
from wherry._tensor import _types
from wherry._tensor._methods import Methods
from wherry._tensor._types import Size


class Handle:
    """Removes the hook that it was given for."""

    def __init__(self, remove: Callable[[], object]) -> None:
        self.remove = remove

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.remove()


class Tensor(Methods):
    """An array of numbers that can record the operations on it, for their gradients."""

    __module__ = "wherry"

    device: ClassVar[_types.device] = _types.CPU
    layout: ClassVar[_types.layout] = _types.layout.strided
    is_cpu = True
    is_cuda = is_xpu = is_meta = is_mps = is_nested = is_quantized = is_sparse = False
    # NumPy then leaves `number * tensor` to the tensor.
    __array_priority__ = 1000

    def dim(self) -> int:
        return self.ndim

    ndimension = dim

    def nelement(self) -> int:
        return self.numel()

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @overload
    def size(self, dim: None = None) -> Size: ...
    @overload
    def size(self, dim: int) -> int: ...
    def size(self, dim: int | None = None) -> Size | int:
        return self.shape if dim is None else self._entry(self.shape, dim)

    @overload
    def stride(self, dim: None = None) -> tuple[int, ...]: ...
    @overload
    def stride(self, dim: int) -> int: ...
    def stride(self, dim: int | None = None) -> tuple[int, ...] | int:
        return tuple(self._strides) if dim is None else self._entry(self._strides, dim)

    def _entry(self, entries: tuple[int, ...], dim: int) -> int:
        try:
            return entries[dim]
        except IndexError:
            raise IndexError(f"shape {list(self.shape)} has no dimension {dim}") from None

    @property
    def data(self) -> Tensor:
        """The same memory, whose changes autograd does not see."""
        return self._untracked()

    @data.setter
    def data(self, value: Tensor) -> None:
        self._set_data(value)

    def __delattr__(self, name: str) -> None:
        if name == "grad":
            self.grad = None
        else:
            super().__delattr__(name)

    @property
    def T(self) -> Tensor:
        return _ops.permute(self, tuple(reversed(range(self.ndim))))

    @property
    def mT(self) -> Tensor:
        if self.ndim == 1:
            raise RuntimeError("mT: a vector is not a matrix")
        return _ops.transpose(self, -2 if self.ndim else 0, -1)

    @property
    def H(self) -> Tensor:
        if self.ndim not in (0, 2):
            raise RuntimeError(f"H: shape {list(self.shape)} is not a matrix; mH takes batches")
        return self.T

    mH = mT

    @property
    def real(self) -> Tensor:
        return self

    def cuda(self, *args: Any, **kwargs: Any) -> Tensor:
        return self.to("cuda")

    def where(self, condition: Tensor, other: Tensor | float) -> Tensor:
        return _ops.where(condition, self, other)

    def register_hook(self, hook: Callable[[Tensor], Tensor | None]) -> Handle:
        return Handle(self._add_hook(hook))

    def register_post_accumulate_grad_hook(self, hook: Callable[[Tensor], None]) -> Handle:
        return Handle(self._add_accumulate_hook(hook))

    def __len__(self) -> int:
        if self.ndim == 0:
            raise TypeError("len() of a tensor without dimensions")
        return self.shape[0]

    def __iter__(self) -> Iterator[Tensor]:
        if self.ndim == 0:
            raise TypeError("iteration over a tensor without dimensions")
        return (_ops.select(self, 0, row) for row in range(len(self)))

    def __reversed__(self) -> Tensor:
        return _ops.flip(self, (0,))

    def __contains__(self, element: Tensor | float) -> bool:
        return bool(_ops.eq(self, element).any())

    def __bool__(self) -> bool:
        if self.numel() != 1:
            raise RuntimeError(f"the truth of a tensor with {self.numel()} elements is ambiguous")
        return bool(self.item())

    def _only_value(self) -> Any:
        if self.numel() != 1:
            raise ValueError(f"a tensor with {self.numel()} elements is not a number")
        return self.item()

    def __float__(self) -> float:
        return float(self._only_value())

    def __int__(self) -> int:
        return int(self._only_value())

    def __index__(self) -> int:
        if self.numel() != 1 or self.dtype.is_floating_point:
            raise TypeError("only a tensor of one integer can be an index")
        return int(self.item())

    def __format__(self, spec: str) -> str:
        plain = self.ndim == 0 and type(self) is Tensor
        return format(self.item(), spec) if plain else object.__format__(self, spec)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        array = self.numpy()
        return array.astype(array.dtype if dtype is None else dtype, copy=bool(copy))

    def __dlpack__(
        self,
        *,
        stream: Any = None,
        max_version: Any = None,
        dl_device: Any = None,
        copy: bool | None = None,
    ) -> Any:
        if self.requires_grad:
            raise BufferError("a tensor that requires grad cannot be exported; detach it first")
        if stream not in (None, -1) or dl_device not in (None, self.__dlpack_device__()):
            raise BufferError("a tensor can be exported to the CPU only")
        versioned = max_version is not None and max_version[0] >= 1
        exporter = _C.exporter_of(self.clone() if copy else self, versioned, copy is not False)
        return exporter.__dlpack__(max_version=max_version)

    def __dlpack_device__(self) -> tuple[int, int]:
        return 1, 0

    def __deepcopy__(self, memo: dict[int, Any]) -> Tensor:
        if not self.is_leaf:
            raise RuntimeError("only leaves of the graph can be deep-copied; detach this tensor")
        result = memo[id(self)] = _rewrapped(type(self), self.detach().clone(), self.requires_grad)
        if self.grad is not None:
            result.grad = copy.deepcopy(self.grad, memo)
        vars(result).update(copy.deepcopy(vars(self), memo))
        return result

    def __copy__(self) -> Tensor:
        result = _rewrapped(type(self), self.detach(), self.requires_grad)
        vars(result).update(vars(self))
        return result

    def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
        contents = (self._tobytes(), self.dtype, tuple(self.shape), self.requires_grad)
        return _unpickled, (type(self), *contents), vars(self) or None


def _rewrapped(kind: type[Tensor], source: Tensor, requires_grad: bool) -> Tensor:
    result = kind.__new__(kind)
    _C.TensorBase.__init__(result, source)
    return result.requires_grad_(requires_grad)


def _unpickled(
    kind: type[Tensor], data: bytes, dtype: _C.dtype, shape: tuple[int, ...], requires_grad: bool
) -> Tensor:
    flat = _ops.view_dtype(_C.copy_of_array(data), dtype) if data else _C.zeros((0,), dtype)
    return _rewrapped(kind, flat.view(shape), requires_grad)


_C.register_classes(Tensor, Size)
