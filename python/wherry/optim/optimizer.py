"""The base class of optimizers: parameter groups, state, and what happens around a step."""

from __future__ import annotations

import copy
import functools
import weakref
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Iterable
from typing import Any

from wherry import _C
from wherry._tensor import Tensor, foreign
from wherry.autograd import enable_grad, no_grad
from wherry.optim._copies import Copies, Unread
from wherry.utils.hooks import RemovableHandle, add_hook

Group = dict[str, Any]
State = dict[str, Any]
Params = Iterable[Tensor] | Iterable[Group] | Iterable[tuple[str, Tensor]]
ParamsT = Params
#: The default with which users' optimizers mark a setting that must be given.
required = object()

# By optimizer. Each lives as long as the recording that may call it.
_restorers: weakref.WeakValueDictionary[int, Callable[[], None]] = weakref.WeakValueDictionary()


def _instrumented(step: Callable[..., Any]) -> Callable[..., Any]:
    """Adds the hooks and the phase that reports show, to users' optimizers as to ours."""

    @functools.wraps(step)
    def run(self: Optimizer, *args: Any, **kwargs: Any) -> Any:
        if self._pre_hooks:
            for hook in list(self._pre_hooks.values()):
                args, kwargs = hook(self, args, kwargs) or (args, kwargs)
        previous = _C.set_phase("optimizer")
        try:
            result = step(self, *args, **kwargs)
        finally:
            _C.set_phase(previous)
        if self._post_hooks:
            for hook in list(self._post_hooks.values()):
                hook(self, args, kwargs)
        return result

    return run


def _restoring(step: Callable[..., Any]) -> Callable[..., Any]:
    """A user's `step` edits `state` as it likes, so an abandoned recording must put that back."""

    @functools.wraps(step)
    def run(self: Optimizer, *args: Any, **kwargs: Any) -> Any:
        # A second copy in one recording would make the first step's tensors escape.
        if _C.is_recording() and id(self) not in _restorers:
            before = {key: copy.copy(entries) for key, entries in self.state.items()}

            def restore() -> None:
                self.state.clear()
                self.state.update(before)

            _restorers[id(self)] = restore
            _C.on_abandon(restore)
        return step(self, *args, **kwargs)

    return run


class Optimizer:
    """Updates parameters from their gradients. A subclass may define `step` as in PyTorch."""

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if "step" in vars(cls):
            cls.step = _instrumented(_restoring(cls.step))  # type: ignore[method-assign]

    def __init__(self, params: Params, defaults: dict[str, Any]) -> None:
        if isinstance(params, Tensor):
            raise TypeError("an optimizer takes an iterable of Tensors or dicts, not one Tensor")
        self.defaults = defaults
        self.state: defaultdict[Tensor, State] = defaultdict(dict)
        self.param_groups: list[Group] = []
        self._pre_hooks: OrderedDict[int, Callable[..., Any]] = OrderedDict()
        self._post_hooks: OrderedDict[int, Callable[..., Any]] = OrderedDict()
        groups: list[Any] = list(params)
        if not groups:
            raise ValueError("optimizer got an empty parameter list")
        for group in groups if isinstance(groups[0], dict) else [{"params": groups}]:
            self.add_param_group(group)

    def add_param_group(self, param_group: Group) -> None:
        if not isinstance(param_group, dict):
            raise TypeError(f"param_group must be a dict, but got {type(param_group)}")
        given = param_group["params"]
        if isinstance(given, set):
            raise TypeError("optimizer parameters need an order that every run repeats: not a set")
        params = [given] if isinstance(given, Tensor) else list(given)
        if params and all(isinstance(entry, tuple) for entry in params):
            param_group["param_names"] = [entry[0] for entry in params]
            params = [entry[1] for entry in params]
        taken = {id(param) for group in self.param_groups for param in group["params"]}
        for param in params:
            if not isinstance(param, Tensor):
                kind = f"{type(param).__module__}.{type(param).__name__}"
                raise TypeError(f"optimizer can only optimize Tensors, but one param is {kind}")
            if not (param.is_leaf or param.retains_grad):
                raise ValueError("can't optimize a non-leaf Tensor")
            if id(param) in taken:
                raise ValueError("some parameters appear in more than one parameter group")
        param_group["params"] = params
        for name, default in self.defaults.items():
            if param_group.setdefault(name, default) is required:
                raise ValueError(f"a parameter group has no {name}, which this optimizer requires")
        self._check_group(param_group)
        self.param_groups.append(param_group)

    def _check_group(self, group: Group) -> None:
        """Raises ValueError for settings that make no sense."""

    def _new_state(self, param: Tensor, group: Group) -> State:
        """State before the first step. It is all zeros, so that step 1 runs the plan of step 2."""
        return {}

    def _update(self, param: Tensor, grad: Tensor, state: State, group: Group) -> None:
        raise NotImplementedError(f"{type(self).__name__} does not define step()")

    def _start_state(self, param: Tensor, group: Group) -> State:
        state = self._new_state(param, group)
        if state:
            self.state[param] = state
            _C.on_abandon(lambda: self.state.pop(param, None))
        return state

    def prepare_state(self) -> None:
        """Gives every trainable parameter its first state, for a checkpoint to be read into."""
        for group in self.param_groups:
            for param in group["params"]:
                if param.requires_grad and not self.state.get(param):
                    self._start_state(param, group)

    @_instrumented
    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Updates each parameter that has a gradient, and returns what `closure` returned."""
        loss = None
        if closure is not None:
            with enable_grad():
                loss = closure()
        update, find_state, recording = self._update, self.state.get, _C.is_recording()
        with no_grad():
            for group in self.param_groups:
                for param in group["params"]:
                    grad = param.grad
                    if grad is None:
                        continue
                    update(param, grad, find_state(param) or self._start_state(param, group), group)
                    if recording:
                        _C.consume_grad(param)
        return loss

    def zero_grad(self, set_to_none: bool = True) -> None:
        for group in self.param_groups:
            for param in group["params"]:
                if set_to_none:
                    param.grad = None
                else:
                    _C.zero_grad(param)

    def register_step_pre_hook(self, hook: Callable[..., Any]) -> RemovableHandle:
        """`hook(optimizer, args, kwargs)` runs before `step`, and may return other arguments."""
        return add_hook(self._pre_hooks, hook)

    def register_step_post_hook(self, hook: Callable[..., Any]) -> RemovableHandle:
        """`hook(optimizer, args, kwargs)` runs after `step`."""
        return add_hook(self._post_hooks, hook)

    def state_dict(self) -> dict[str, Any]:
        """The state and the groups, with parameters numbered in order. It shares the tensors."""
        numbers: dict[int, int] = {}
        groups = [
            {**group, "params": [numbers.setdefault(id(p), len(numbers)) for p in group["params"]]}
            for group in self.param_groups
        ]
        state = {numbers.get(id(key), key): value for key, value in self.state.items()}
        return {"state": state, "param_groups": groups}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Takes copies of the state and the settings. If they do not fit, nothing has changed."""
        sizes = [len(group["params"]) for group in self.param_groups]
        saved_sizes = [len(group["params"]) for group in state_dict["param_groups"]]
        if sizes != saved_sizes:
            raise ValueError(
                f"the state dict has parameter groups of sizes {saved_sizes}, "
                f"and the optimizer has groups of sizes {sizes}"
            )
        copies = Copies()
        unclaimed = foreign.adopted(dict(state_dict["state"]))
        state: dict[Any, State] = {}
        groups = []
        for group, saved in zip(self.param_groups, state_dict["param_groups"]):
            groups.append({**group, **copies.of(saved), "params": group["params"]})
            self._check_group(groups[-1])
            for param, number in zip(group["params"], saved["params"]):
                if entries := unclaimed.pop(number, None):
                    state[param] = self._restored(param, groups[-1], number, entries, copies)
        state.update(copies.of(unclaimed))
        # The old state goes before the new takes any memory.
        self.state.clear()
        self.state.update(state)
        for group, settings in zip(self.param_groups, groups):
            group.update(settings)
        copies.fill()

    def _restored(
        self, param: Tensor, group: Group, number: int, entries: State, copies: Copies
    ) -> State:
        if any(isinstance(value, Unread) for value in entries.values()):
            return dict(copies.of(entries, param))  # A checkpoint of this very optimizer.
        state = self._new_state(param, group)
        if missing := sorted(state.keys() - entries.keys()):
            raise ValueError(f"the saved state of parameter {number} lacks {missing}")
        for name, value in entries.items():
            if name not in state:
                # As in PyTorch, moments follow their parameter's dtype.
                follows = isinstance(value, Tensor) and value.is_floating_point() and name != "step"
                state[name] = copies.of(value, param, param.dtype if follows else None)
            elif (shape := getattr(value, "shape", ())) == state[name].shape:
                copies.into(state[name], value)
            else:
                raise ValueError(
                    f"the saved {name} of parameter {number} has shape {list(shape)}, "
                    f"not {list(state[name].shape)}"
                )
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Users' optimizers extend it."""
        vars(self).update(state)

    def __repr__(self) -> str:
        lines = [f"{type(self).__name__} ("]
        for number, group in enumerate(self.param_groups):
            lines.append(f"Parameter Group {number}")
            lines += [f"    {key}: {group[key]}" for key in sorted(group) if key != "params"]
        return "\n".join([*lines, ")"])


def zeros_like(param: Tensor, *names: str) -> State:
    """A step count, and one tensor of the parameter's shape for each name."""
    moments = {name: _C.zeros_beside(param, param.shape, param.dtype) for name in names}
    return {"step": _C.zeros_beside(param, (), _C.float32), **moments}


def check_settings(group: Group, *non_negative: str) -> None:
    """`foreach`, `fused` and `capturable` choose among equal implementations, so any value does."""
    if group.get("differentiable"):
        raise NotImplementedError("differentiable=True is not supported: steps are not recorded")
    for name in non_negative:
        if isinstance(group[name], Tensor):
            raise ValueError(
                f"{name} must be a number, not a Tensor; changing it costs no new plan"
            )
        if not group[name] >= 0:
            raise ValueError(f"Invalid {name} value: {group[name]}")
