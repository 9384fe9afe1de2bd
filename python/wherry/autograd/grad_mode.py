"""Whether ops on this thread go on the tape."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Generator
from typing import Any, Self, TypeVar, cast, overload

from wherry import _C
from wherry._C import is_grad_enabled

__all__ = ["enable_grad", "inference_mode", "is_grad_enabled", "no_grad", "set_grad_enabled"]

_Function = TypeVar("_Function", bound=Callable[..., Any])


def _decorated(function: _Function, enabled: bool) -> _Function:
    def call(*args: Any, **kwargs: Any) -> Any:
        before = is_grad_enabled()
        _C.set_grad_enabled(enabled)
        try:
            return function(*args, **kwargs)
        finally:
            _C.set_grad_enabled(before)

    def generate(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        """The mode holds while the generator runs, and not while it is suspended."""
        generator = function(*args, **kwargs)
        resume, value = generator.send, None
        while True:
            try:
                produced = _decorated(resume, enabled)(value)
            except StopIteration as stop:
                return stop.value
            try:
                resume, value = generator.send, (yield produced)
            except BaseException as error:
                resume, value = generator.throw, error

    wrapper = generate if inspect.isgeneratorfunction(function) else call
    return cast(_Function, functools.wraps(function)(wrapper))


class _Mode:
    """A context manager, and a decorator with or without parentheses."""

    _enabled: bool

    @overload
    def __new__(cls, mode: _Function) -> _Function: ...  # type: ignore[misc]
    @overload
    def __new__(cls, mode: bool = True) -> Self: ...
    def __new__(cls, mode: Any = True) -> Any:
        return cls()(mode) if callable(mode) else super().__new__(cls)

    def __init__(self) -> None:
        self._before: list[bool] = []

    def __enter__(self) -> None:
        self._before.append(is_grad_enabled())
        _C.set_grad_enabled(self._enabled)

    def __exit__(self, *exception: object) -> None:
        _C.set_grad_enabled(self._before.pop())

    def __call__(self, function: _Function) -> _Function:
        return _decorated(function, self._enabled)


class no_grad(_Mode):
    _enabled = False


class enable_grad(_Mode):
    _enabled = True


class inference_mode(_Mode):
    """The same as `no_grad`: its results are ordinary tensors."""

    def __init__(self, mode: bool = True) -> None:
        super().__init__()
        self._enabled = not mode


class set_grad_enabled(_Mode):
    """Takes effect when it is called; as a context manager, until the block ends."""

    def __init__(self, mode: bool) -> None:
        self._enabled = bool(mode)
        self._before = [is_grad_enabled()]
        _C.set_grad_enabled(self._enabled)

    def __enter__(self) -> None:
        _C.set_grad_enabled(self._enabled)

    def __exit__(self, *exception: object) -> None:
        _C.set_grad_enabled(self._before[0])

    def __call__(self, function: _Function) -> _Function:
        self.__exit__()
        return super().__call__(function)
