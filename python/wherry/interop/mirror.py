"""A tree of wherry modules with the names and the state of a tree of PyTorch modules."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, TypedDict

from wherry import _C, nn
from wherry._tensor import Tensor


class Description(TypedDict):
    """One module. Its children and tensors are positions in lists, so that sharing is kept."""

    kind: str
    training: bool
    children: dict[str, int]
    parameters: dict[str, int]
    buffers: dict[str, int]
    transient: list[str]  # The buffers that `state_dict()` leaves out.


class Part(nn.Module):
    """Holds the state of one of the original's modules. Only the whole model can be called."""

    _kind = "Part"

    def _get_name(self) -> str:
        return self._kind

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError(
            f"this {self._kind} is part of a converted model, and only the whole can be called; "
            "pass the original part to from_torch to call it alone"
        )


class Container(Part):
    """A part whose original can be indexed, as a Sequential or a ModuleDict can."""

    def __len__(self) -> int:
        return len(self._modules)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._modules.values())

    def __getitem__(self, key: int | slice | str) -> Any:
        return self._modules[key] if isinstance(key, str) else list(self)[key]


def dtype_name(dtype: Any) -> str:
    return str(dtype).removeprefix("torch.")


def copied(tensor: Any) -> Tensor:
    """A PyTorch tensor's values. They exist at once, even while a step is recorded."""
    if tensor.device.type != "cpu" or not isinstance(
        getattr(_C, dtype_name(tensor.dtype), None), _C.dtype
    ):
        raise TypeError(f"from_torch: wherry cannot hold {tensor.dtype} on {tensor.device}")
    return _C.copy_of_array(tensor.detach().contiguous())


def describe(root: Any, convert: Callable[[Any], Tensor]) -> tuple[list[Description], list[Tensor]]:
    """The modules and tensors of either framework's tree."""
    modules = list(root.modules())
    places = {id(module): place for place, module in enumerate(modules)}
    tensors: list[Tensor] = []

    def placed(members: dict[str, Any]) -> dict[str, int]:
        for member in members.values():
            if member is not None and id(member) not in places:
                places[id(member)] = len(tensors)
                tensors.append(convert(member))
        return {name: places[id(member)] for name, member in members.items() if member is not None}

    return [
        Description(
            kind=module._get_name(),
            training=module.training,
            children=placed(module._modules),
            parameters=placed(module._parameters),
            buffers=placed(module._buffers),
            transient=sorted(module._non_persistent_buffers_set),
        )
        for module in modules
    ], tensors


def build(root: Part, descriptions: list[Description], tensors: list[Tensor]) -> None:
    parts = [root, *(Container() if d["children"] else Part() for d in descriptions[1:])]
    for part, description in zip(parts, descriptions):
        part._kind, part.training = description["kind"], description["training"]
        part._non_persistent_buffers_set.update(description["transient"])
        # The tables take any name, even that of one of our methods.
        part._modules.update(
            {name: parts[place] for name, place in description["children"].items()}
        )
        for name, place in description["parameters"].items():
            x = tensors[place]
            parameter = x if isinstance(x, nn.Parameter) else nn.Parameter(x, x.requires_grad)
            part._parameters[name] = tensors[place] = parameter
        for name, place in description["buffers"].items():
            _C.set_role(tensors[place], "buffer")
            part._buffers[name] = tensors[place]
