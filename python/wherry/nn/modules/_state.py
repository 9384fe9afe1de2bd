"""A module's tensors as a flat dictionary, and back."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from wherry._tensor import Tensor, foreign
from wherry.autograd import no_grad
from wherry.nn.modules._tree import Tree
from wherry.nn.parameter import Parameter

_EXTRA = "_extra_state"


class IncompatibleKeys(NamedTuple):
    missing_keys: list[str]
    unexpected_keys: list[str]

    def __repr__(self) -> str:
        if not self.missing_keys and not self.unexpected_keys:
            return "<All keys matched successfully>"
        return (
            f"IncompatibleKeys(missing_keys={self.missing_keys}, "
            f"unexpected_keys={self.unexpected_keys})"
        )


class Stateful(Tree):
    """The part of Module that saves and loads."""

    def _own_state(self) -> Iterator[tuple[str, Tensor]]:
        for name, tensor in (*self._parameters.items(), *self._buffers.items()):
            if tensor is not None and name not in self._non_persistent_buffers_set:
                yield name, tensor

    def _save_to_state_dict(
        self, destination: dict[str, Any], prefix: str, keep_vars: bool
    ) -> None:
        for name, tensor in self._own_state():
            destination[prefix + name] = tensor if keep_vars else tensor.detach()
        if hasattr(type(self), "get_extra_state"):
            destination[prefix + _EXTRA] = self.get_extra_state()

    def state_dict(
        self,
        *,
        destination: dict[str, Any] | None = None,
        prefix: str = "",
        keep_vars: bool = False,
    ) -> dict[str, Any]:
        """Parameters and persistent buffers by dotted name. They share the module's memory."""
        destination = OrderedDict() if destination is None else destination
        self._save_to_state_dict(destination, prefix, keep_vars)
        for name, child in self._modules.items():
            if child is not None:
                child.state_dict(
                    destination=destination, prefix=f"{prefix}{name}.", keep_vars=keep_vars
                )
        return destination

    def _load_from_state_dict(
        self,
        state_dict: dict[str, Any],
        prefix: str,
        local_metadata: dict[str, Any],
        strict: bool,
        missing_keys: list[str],
        unexpected_keys: list[str],
        error_msgs: list[str],
    ) -> None:
        """Loads this module's own tensors. Subclasses override it, so it keeps PyTorch's form."""
        own = dict(self._own_state())
        for name, tensor in own.items():
            key = prefix + name
            if foreign.is_foreign(state_dict.get(key)):
                state_dict[key] = foreign.shared(state_dict[key].detach())
            if key not in state_dict:
                missing_keys.append(key)
            elif problem := _mismatch(key, state_dict[key], tensor):
                error_msgs.append(problem)
            elif not local_metadata.get("assign_to_params_buffers"):
                tensor.copy_(state_dict[key])
            elif isinstance(tensor, Parameter):
                setattr(self, name, Parameter(state_dict[key], tensor.requires_grad))
            else:
                setattr(self, name, state_dict[key])
        known = set(own)
        if hasattr(type(self), "set_extra_state"):
            known.add(_EXTRA)
            if prefix + _EXTRA in state_dict:
                self.set_extra_state(state_dict[prefix + _EXTRA])
            else:
                missing_keys.append(prefix + _EXTRA)
        for key in state_dict:
            head, dot, _ = key.removeprefix(prefix).partition(".")
            expected = self._modules.get(head) is not None if dot else head in known
            if key.startswith(prefix) and not expected:
                unexpected_keys.append(key)

    def load_state_dict(
        self, state_dict: Mapping[str, Any], strict: bool = True, assign: bool = False
    ) -> IncompatibleKeys:
        """Copies `state_dict` into the module, or with `assign` adopts its tensors."""
        if not isinstance(state_dict, Mapping):
            raise TypeError(f"Expected state_dict to be dict-like, got {type(state_dict)}.")
        keys = IncompatibleKeys([], [])
        errors: list[str] = []
        options = {"assign_to_params_buffers": assign}

        def load(module: Stateful, entries: dict[str, Any], prefix: str) -> None:
            module._load_from_state_dict(entries, prefix, options, True, *keys, errors)
            for name, child in module._modules.items():
                if child is not None:
                    below = f"{prefix}{name}."
                    load(child, {k: v for k, v in entries.items() if k.startswith(below)}, below)

        with no_grad():
            load(self, dict(state_dict), "")
        for kind, names in (("Unexpected", keys.unexpected_keys), ("Missing", keys.missing_keys)):
            if strict and names:
                listed = ", ".join(f'"{name}"' for name in names)
                errors.insert(0, f"{kind} key(s) in state_dict: {listed}. ")
        if errors:
            heading = f"Error(s) in loading state_dict for {type(self).__name__}:"
            raise RuntimeError("\n\t".join([heading, *errors]))
        return keys


def _mismatch(key: str, given: object, tensor: Tensor) -> str | None:
    if not isinstance(given, Tensor):
        kind = f"{type(given).__module__}.{type(given).__name__}"
        return f'"{key}" is a {kind}, not a tensor; wherry.as_tensor() converts one.'
    if given.shape != tensor.shape:
        return (
            f"size mismatch for {key}: the state_dict has shape {list(given.shape)} "
            f"and the model has {list(tensor.shape)}."
        )
    return None
