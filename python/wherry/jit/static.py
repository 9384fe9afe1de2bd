"""`to_static`."""

from __future__ import annotations

import functools
import os
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, Self, overload

from wherry import _C
from wherry.jit.recording import record
from wherry.jit.views import ViewHazardError, ViewHazardWarning, hazards_of, last_line
from wherry.memory import BudgetWarning, format_size, parse_size, resident_peak
from wherry.nn import Module

PASSES = tuple(_C.pass_switches())

Size = int | float | str
Folder = str | os.PathLike[str]
ViewCheck = Literal["warn", "error"]


@dataclass(frozen=True)
class _Options:
    budget: int
    offload: bytes
    passes: dict[str, bool]
    verify: bool
    keep_grads: bool
    check_views: str | None

    def start(self) -> _C.Recording:
        releases = self.budget > 0 and not self.keep_grads
        checks = self.check_views is not None
        off = [name for name, is_on in self.passes.items() if not is_on]
        return _C.Recording(self.budget, self.offload, off, self.verify, releases, checks)


class StaticFunction:
    """A function whose every call is recorded, planned if its structure is new, and then run."""

    _seen_peak: int | None = None  # The process's, from the end of the first call under a budget.

    def __init__(self, function: Callable[..., Any], options: _Options) -> None:
        functools.update_wrapper(self, function, updated=())
        self._function = function
        self._options = options
        self._returned_at = last_line(function) if options.check_views else ""
        #: The plan of the latest call.
        self.last_plan: _C.Plan | None = None

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if _C.is_recording():
            # The outer call plans this one too, under its own options.
            return self._function(*args, **kwargs)
        self._watch_budget()
        recording = self._options.start()
        try:
            result = self._record(recording, args, kwargs)
            self.last_plan = recording.prepare()
            recording.run()
        finally:
            recording.close()
        if self._options.budget > 0 and self._seen_peak is None:
            self._seen_peak = resident_peak()
        return result

    def plan(self, /, *args: Any, **kwargs: Any) -> _C.Plan:
        """Records and plans a call with these arguments, and changes no tensor."""
        recording = self._options.start()
        try:
            # What is returned escapes only while it is held.
            _result = self._record(recording, args, kwargs)
            return recording.prepare()
        finally:
            recording.close()

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "last_plan": None, "_seen_peak": None}

    def __get__(self, instance: object, owner: type | None = None) -> Self | _BoundStatic:
        return self if instance is None else _BoundStatic(self, instance)

    def _watch_budget(self) -> None:
        budget = self._options.budget
        if self._seen_peak is None or (peak := resident_peak()) <= max(budget, self._seen_peak):
            return
        self._seen_peak = peak
        warnings.warn(
            f"the process reached {format_size(peak)} since the last call, and the budget is "
            f"{format_size(budget)}. Only a to_static function is held to it: move the work that "
            "comes between calls, such as evaluation, into one, or do it in smaller batches.",
            BudgetWarning,
            stacklevel=3,
        )

    def _record(
        self, recording: _C.Recording, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Any:
        try:
            result = record(recording, self._function, args, kwargs, self._returned_at)
        except Exception:
            # The cause may be a value that stood in for one that did not fit the budget.
            recording.raise_refusal()
            raise
        hazards = hazards_of(recording) if self._options.check_views else []
        if hazards and self._options.check_views == "error":
            raise ViewHazardError(hazards)
        for hazard in hazards:
            warnings.warn(str(hazard), ViewHazardWarning, stacklevel=3)
        return result


@dataclass(frozen=True)
class _BoundStatic:
    function: StaticFunction
    instance: object

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.function(self.instance, *args, **kwargs)

    def plan(self, /, *args: Any, **kwargs: Any) -> _C.Plan:
        return self.function.plan(self.instance, *args, **kwargs)

    @property
    def last_plan(self) -> _C.Plan | None:
        return self.function.last_plan


def _empty_face(kind: type[Module], options: _Options) -> Module:
    """An object with no attributes yet, of a subclass of `kind` whose calls are planned."""
    static = StaticFunction(kind.__call__, options)
    static._returned_at = last_line(kind)
    members = {
        "__call__": static,
        "__reduce_ex__": lambda self, _: (_empty_face, (kind, options), self.__getstate__()),
        "plan": lambda self, /, *args, **kwargs: static.plan(self, *args, **kwargs),
        "_orig_mod": property(lambda self: _sharing(object.__new__(kind), self)),
        "last_plan": property(lambda self: static.last_plan),
    }
    face: Module = object.__new__(type(kind.__name__, (kind,), members))
    return face


def _static_module(module: Module, options: _Options) -> Module:
    """A second face of `module`, with the same attributes."""
    return _sharing(_empty_face(type(module), options), module)


def _sharing(face: Module, module: Module) -> Module:
    object.__setattr__(face, "__dict__", vars(module))
    return face


@overload
def to_static(
    fn: Callable[..., Any],
    memory: Size | None = None,
    offload: Folder | None = None,
    keep_grads: bool = False,
    *,
    check_views: ViewCheck | None = None,
    passes: Mapping[str, bool] | None = None,
    verify: bool = False,
) -> StaticFunction: ...
@overload
def to_static(
    *,
    memory: Size | None = None,
    offload: Folder | None = None,
    keep_grads: bool = False,
    check_views: ViewCheck | None = None,
    passes: Mapping[str, bool] | None = None,
    verify: bool = False,
) -> Callable[[Callable[..., Any]], StaticFunction]: ...
def to_static(
    fn: Callable[..., Any] | None = None,
    memory: Size | None = None,
    offload: Folder | None = None,
    keep_grads: bool = False,
    *,
    check_views: ViewCheck | None = None,
    passes: Mapping[str, bool] | None = None,
    verify: bool = False,
) -> Any:
    """Makes a function, a method or a Module run as one plan. It is a decorator too.

    memory: the most that the whole process may have resident, such as "2GiB".
    offload: a folder for what does not fit in that.
    keep_grads: under a budget, keep the gradients that `optimizer.step()` has used.
    check_views: report reads of a tensor after a write through another alias.
    passes: planner passes to switch off, such as `{"recompute": False}`.
    verify: check the program after every pass, not only at the end.
    """
    if check_views not in (None, "warn", "error"):
        raise ValueError(f'check_views must be "warn", "error" or None, not {check_views!r}')
    if unknown := sorted(set(passes or ()) - set(PASSES)):
        raise ValueError(f"there is no pass named {unknown[0]!r}; they are {', '.join(PASSES)}")
    options = _Options(
        budget=0 if memory is None else parse_size(memory),
        offload=b"" if offload is None else os.fsencode(os.path.abspath(offload)),
        passes=dict(passes or {}),
        verify=verify,
        keep_grads=keep_grads,
        check_views=check_views,
    )

    def convert(function: Callable[..., Any]) -> Callable[..., Any]:
        if isinstance(function, Module):
            return _static_module(function, options)
        if not callable(function):
            raise TypeError(f"to_static takes a function or a Module, not {function!r}")
        return StaticFunction(function, options)

    return convert if fn is None else convert(fn)


def compile(
    model: Callable[..., Any] | None = None,
    *,
    memory: Size | None = None,
    offload: Folder | None = None,
    keep_grads: bool = False,
    disable: bool = False,
    fullgraph: bool = False,
    dynamic: bool | None = None,
    backend: str | Callable[..., Any] | None = None,
    mode: str | None = None,
    options: Mapping[str, object] | None = None,
) -> Any:
    """`to_static`, under PyTorch's name. It is a decorator too.

    `disable=True` gives `model` back. The arguments after it tune PyTorch's compiler, and have no
    effect: every call is one plan, for its own shapes.
    """
    if model is None:
        return functools.partial(
            compile, memory=memory, offload=offload, keep_grads=keep_grads, disable=disable
        )
    return model if disable else to_static(model, memory, offload, keep_grads)
