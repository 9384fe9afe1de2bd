"""The tree of modules: what each one holds, and the walks over it."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, ClassVar, TypeAlias, TypeVar

from wherry import _C
from wherry._tensor import Tensor, foreign
from wherry.nn.parameter import Buffer, Parameter

# Module derives from Tree, and declares the walks again with their exact types.
Child: TypeAlias = Any
_Member = TypeVar("_Member")
_TABLES = ("_parameters", "_buffers", "_modules")


class Members(dict[str, _Member]):
    """One of a module's tables. It mirrors itself in the module's `__dict__`, so that reading
    `module.weight` is a plain attribute lookup even after someone edits the table directly."""

    edits: ClassVar[int] = 0  # Of every table; a path found at another count may be stale.

    def __init__(self, owner: Tree, items: Mapping[str, _Member]) -> None:
        super().__init__()
        self._owner = weakref.ref(owner)  # Weak, so that `del model` frees its tensors at once.
        self.update(items)

    def _mirror(self) -> dict[str, Any]:
        Members.edits += 1
        owner = self._owner()
        return {} if owner is None else vars(owner)

    def __setitem__(self, name: str, value: _Member) -> None:
        super().__setitem__(name, value)
        self._mirror()[name] = value
        if isinstance(value, Tree):
            links = [link for link in vars(value).get("_holders", ()) if link[0]() is not None]
            if (self._owner, name) not in links:
                links.append((self._owner, name))
            vars(value)["_holders"] = links

    def __delitem__(self, name: str) -> None:
        super().__delitem__(name)
        self._mirror().pop(name, None)

    def update(self, *args: Any, **kwargs: Any) -> None:
        for name, value in dict(*args, **kwargs).items():
            self[name] = value

    def pop(self, name: str, *default: Any) -> Any:
        if name in self:
            self._mirror().pop(name, None)
        return super().pop(name, *default)

    def popitem(self) -> tuple[str, _Member]:
        name, value = super().popitem()
        self._mirror().pop(name, None)
        return name, value

    def clear(self) -> None:
        for name in list(self):
            del self[name]

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)


def join(prefix: str, name: str) -> str:
    return f"{prefix}.{name}" if prefix else name


class Tree:
    """The part of Module that registers parameters, buffers and children, and finds them again."""

    _parameters: Members[Parameter | None]
    _buffers: Members[Tensor | None]
    _modules: Members[Child]
    _non_persistent_buffers_set: set[str]
    _path = ""
    _path_edits = -1

    def __init__(self) -> None:
        for table in _TABLES:
            vars(self)[table] = Members(self, {})
        vars(self)["_non_persistent_buffers_set"] = set()

    def _check_name(self, kind: str, name: str, table: str) -> None:
        if table not in vars(self):
            raise AttributeError(f"cannot assign {kind} before Module.__init__() call")
        if not isinstance(name, str):
            raise TypeError(f"{kind} name should be a string. Got {type(name).__name__}")
        if not name or "." in name:
            raise KeyError(f"{kind} name can't be empty or contain '.', got {name!r}")
        if name not in vars(self)[table] and hasattr(self, name):
            raise KeyError(f"attribute '{name}' already exists")

    def register_parameter(self, name: str, param: Parameter | None) -> None:
        self._check_name("parameter", name, "_parameters")
        if param is not None and not isinstance(param, Parameter):
            raise TypeError(
                f"cannot assign '{type(param).__name__}' as parameter '{name}' "
                "(wherry.nn.Parameter or None expected)"
            )
        if param is not None and param.grad_fn is not None:
            raise ValueError(f"cannot assign a non-leaf Tensor to parameter '{name}'")
        self._parameters[name] = param

    def register_buffer(self, name: str, tensor: Tensor | None, persistent: bool = True) -> None:
        self._check_name("buffer", name, "_buffers")
        tensor = foreign.adopted(tensor)
        if tensor is not None and not isinstance(tensor, Tensor):
            raise TypeError(
                f"cannot assign '{type(tensor).__name__}' as buffer '{name}' "
                "(Tensor or None expected)"
            )
        if tensor is not None and not isinstance(tensor, Parameter):
            _C.set_role(tensor, "buffer")
        self._buffers[name] = tensor
        if persistent:
            self._non_persistent_buffers_set.discard(name)
        else:
            self._non_persistent_buffers_set.add(name)

    def add_module(self, name: str, module: Child) -> None:
        self._check_name("module", name, "_modules")
        if module is not None and not isinstance(module, Tree):
            raise TypeError(
                f"cannot assign '{type(module).__name__}' as child module '{name}' "
                "(wherry.nn.Module or None expected)"
            )
        self._modules[name] = module

    register_module = add_module

    def __setattr__(self, name: str, value: Any) -> None:
        own = vars(self)
        if name in _TABLES:
            for old in own.get(name, ()):
                own.pop(old, None)
            own[name] = Members(self, value)
        elif isinstance(value, Parameter):
            self._vacate(name, "_parameters")
            self.register_parameter(name, value)
        elif name in own.get("_parameters", ()):
            self.register_parameter(name, value)
        elif isinstance(value, Tree) or name in own.get("_modules", ()):
            self._vacate(name, "_modules")
            self.add_module(name, value)
        elif isinstance(value, Buffer):
            self._vacate(name, "_buffers")
            self.register_buffer(name, value.detach(), value.persistent)
        elif name in own.get("_buffers", ()):
            self.register_buffer(name, value, name not in self._non_persistent_buffers_set)
        else:
            super().__setattr__(name, value)

    def _vacate(self, name: str, table: str) -> None:
        """Frees `name` for `table`, where it keeps its place if it has one."""
        if name in vars(self) and name not in vars(self).get(table, ()):
            delattr(self, name)

    def __delattr__(self, name: str) -> None:
        for table in _TABLES:
            if name in vars(self).get(table, ()):
                del vars(self)[table][name]
                self._non_persistent_buffers_set.discard(name)
                return
        super().__delattr__(name)

    def __getattr__(self, name: str) -> Any:
        # Wrappers that forward attributes call this directly, so it must find members too.
        for table in _TABLES:
            if name in vars(self).get(table, ()):
                return vars(self)[table][name]
        raise AttributeError(f"'{type(self).__name__}' object has no attribute '{name}'")

    def __getstate__(self) -> dict[str, Any]:
        derived = {"_holders", "_path", "_path_edits"}.union(*(vars(self)[t] for t in _TABLES))
        return {name: value for name, value in vars(self).items() if name not in derived}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        for table in _TABLES:
            vars(self)[table] = Members(self, state[table])

    def named_children(self) -> Iterator[tuple[str, Child]]:
        seen = set()
        for name, child in self._modules.items():
            if child is not None and id(child) not in seen:
                seen.add(id(child))
                yield name, child

    def children(self) -> Iterator[Child]:
        return (child for _, child in self.named_children())

    def named_modules(
        self, memo: set[Any] | None = None, prefix: str = "", remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Child]]:
        memo = set() if memo is None else memo
        if self in memo:
            return
        if remove_duplicate:
            memo.add(self)
        yield prefix, self
        for name, child in self._modules.items():
            if child is not None:
                yield from child.named_modules(memo, join(prefix, name), remove_duplicate)

    def modules(self) -> Iterator[Child]:
        return (module for _, module in self.named_modules())

    def _named_members(
        self,
        members: Callable[[Tree], Iterable[tuple[str, _Member | None]]],
        prefix: str,
        recurse: bool,
        remove_duplicate: bool,
    ) -> Iterator[tuple[str, _Member]]:
        seen = set()
        owners = self.named_modules(None, prefix, remove_duplicate) if recurse else [(prefix, self)]
        for path, module in owners:
            for name, member in members(module):
                if member is not None and id(member) not in seen:
                    if remove_duplicate:
                        seen.add(id(member))
                    yield join(path, name), member

    def named_parameters(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Parameter]]:
        return self._named_members(
            lambda module: module._parameters.items(), prefix, recurse, remove_duplicate
        )

    def parameters(self, recurse: bool = True) -> Iterator[Parameter]:
        return (parameter for _, parameter in self.named_parameters(recurse=recurse))

    def named_buffers(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Tensor]]:
        return self._named_members(
            lambda module: module._buffers.items(), prefix, recurse, remove_duplicate
        )

    def buffers(self, recurse: bool = True) -> Iterator[Tensor]:
        return (buffer for _, buffer in self.named_buffers(recurse=recurse))

    def _outermost(self) -> Tree:
        """Climbs by the oldest link that still holds, so a slice of a container renames nothing."""
        chain = [self]
        while True:
            for reference, name in vars(chain[-1]).get("_holders", ()):
                holder = reference()
                if holder is None or holder._modules.get(name) is not chain[-1]:
                    continue
                if not any(holder is below for below in chain):
                    chain.append(holder)
                    break
            else:
                return chain[-1]

    def _dotted_path(self) -> str:
        """This module's name in the outermost one. Finding it names every tensor in that tree."""
        if self._path_edits != Members.edits:
            # In reverse, so that a tied weight keeps the name of its first owner.
            for path, module in reversed(list(self._outermost().named_modules())):
                module.__dict__.update(_path=path, _path_edits=Members.edits)
                for parameter in module.parameters(recurse=False):
                    _C.set_role(parameter, "parameter", path)
                for buffer in module.buffers(recurse=False):
                    _C.set_role(buffer, "buffer", path)
        return self._path
