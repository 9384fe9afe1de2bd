"""Modules as functions of their parameters, and functions of functions, on the ordinary tape."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import wherry
from wherry import autograd
from wherry._tensor import Tensor
from wherry.nn import Module

__all__ = ["functional_call", "grad", "grad_and_value", "stack_module_state", "vmap"]

Func = Callable[..., Any]
State = Mapping[str, Tensor]


def _mapped(function: Func, tree: Any, *others: Any) -> Any:
    """Calls `function` on each leaf of nested tuples, lists and dicts, and its like in `others`."""
    if isinstance(tree, dict):
        return {key: _mapped(function, x, *(o[key] for o in others)) for key, x in tree.items()}
    if isinstance(tree, tuple | list):
        items = [_mapped(function, *row) for row in zip(tree, *others, strict=True)]
        return getattr(tree, "_make", type(tree))(items)
    return function(tree, *others)


def _leaves(tree: Any) -> list[Any]:
    found: list[Any] = []
    _mapped(found.append, tree)
    return found


def functional_call(
    module: Module,
    parameter_and_buffer_dicts: State | Sequence[State],
    args: Any = (),
    kwargs: dict[str, Any] | None = None,
    *,
    tie_weights: bool = True,
    strict: bool = False,
) -> Any:
    """Calls `module` with these tensors in the places of its parameters and buffers."""
    given = parameter_and_buffer_dicts
    state = given if isinstance(given, Mapping) else {k: x for d in given for k, x in d.items()}
    places = {
        f"{path}.{name}".removeprefix("."): (table, name, tensor)
        for path, part in module.named_modules(remove_duplicate=False)
        for table in (part._parameters, part._buffers)
        for name, tensor in table.items()
        if tensor is not None
    }
    tied = {id(places[key][2]): x for key, x in state.items() if tie_weights and key in places}
    chosen: dict[str, Any] = {k: state.get(k, tied.get(id(x))) for k, (_, _, x) in places.items()}
    odd = [key for key, x in chosen.items() if x is None] + sorted(state.keys() - places.keys())
    if strict and odd:
        raise RuntimeError(f"functional_call: missing or unexpected keys {odd}")
    swapped: list[Any] = [(*places[key], x) for key, x in chosen.items() if x is not None]
    try:
        for table, name, _, tensor in swapped:
            table[name] = tensor
        return module(*(args if isinstance(args, tuple) else (args,)), **(kwargs or {}))
    finally:
        for table, name, own, _ in swapped:
            table[name] = own


def stack_module_state(models: Sequence[Module]) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
    """The parameters and the buffers of like models, stacked along a new first dimension."""
    states = [(dict(model.named_parameters()), dict(model.named_buffers())) for model in models]
    parameters, buffers = _mapped(
        lambda *xs: wherry.stack(xs).detach().requires_grad_(xs[0].requires_grad), *states
    )
    return parameters, buffers


def _reaches_others(value: Tensor, leaves: list[Tensor]) -> bool:
    """Whether the tape leads from `value` to a leaf that is not one of these."""
    seen = {None, *(x.view_as(x).grad_fn.next_functions[0][0] for x in leaves)}  # type: ignore[union-attr]
    waiting: list[Any] = [value.grad_fn]
    while waiting:
        if (node := waiting.pop()) not in seen:
            if not node.next_functions:
                return True
            seen.add(node)
            waiting += (earlier for earlier, _ in node.next_functions)
    return False


def grad_and_value(func: Func, argnums: int | tuple[int, ...] = 0, has_aux: bool = False) -> Func:
    """A function that gives the gradient of `func`'s one number, and what `func` gave."""

    def both(*args: Any, **kwargs: Any) -> Any:
        given, recorded = list(args), autograd.is_grad_enabled()
        with autograd.enable_grad():
            for number in _leaves(argnums):
                given[number] = _mapped(
                    lambda x: x.view_as(x) if x.requires_grad else x.detach().requires_grad_(),
                    args[number],
                )
            inputs, result = _mapped(given.__getitem__, argnums), func(*given, **kwargs)
            value = result[0] if has_aux else result
            # The results stay on the tape only if an outer backward has something to reach.
            nested = recorded and _reaches_others(value, [x for x in _leaves(inputs) if x.is_leaf])
            found = iter(
                autograd.grad(value, _leaves(inputs), None, nested, nested, materialize_grads=True)
            )
        result = result if nested else _mapped(Tensor.detach, result)
        return _mapped(lambda _: next(found), inputs), result

    return both


def grad(func: Func, argnums: int | tuple[int, ...] = 0, has_aux: bool = False) -> Func:
    both = grad_and_value(func, argnums, has_aux)

    def gradient(*args: Any, **kwargs: Any) -> Any:
        found, result = both(*args, **kwargs)
        return (found, result[1]) if has_aux else found

    return gradient


def _for_each_leaf(dims: Any, tree: Any) -> Any:
    """`dims` in the shape of `tree`. One number, or None, stands for all the leaves below it."""
    return _mapped(lambda dim, below: _mapped(lambda _: dim, below), dims, tree)


def vmap(
    func: Func,
    in_dims: Any = 0,
    out_dims: Any = 0,
    randomness: str = "error",
    *,
    chunk_size: int | None = None,
) -> Func:
    """Calls `func` once for each index of the mapped dimensions, and stacks the results."""
    if randomness == "same":
        raise NotImplementedError("vmap: each call draws other random numbers")

    def mapped(*args: Any, **kwargs: Any) -> Any:
        dims = _for_each_leaf(in_dims, args)
        rows = _mapped(lambda x, dim: None if dim is None else iter(x.unbind(dim)), args, dims)
        sizes = set(map(operator.length_hint, filter(None, _leaves(rows))))
        if len(sizes) != 1 or 0 in sizes:
            raise ValueError(f"vmap: the mapped dimensions need one size above 0, not {sizes}")
        results = [
            func(*_mapped(lambda x, row: next(row) if row else x, args, rows), **kwargs)
            for _ in range(sizes.pop())
        ]
        return _mapped(
            lambda dim, *xs: wherry.stack(xs, dim), _for_each_leaf(out_dims, results[0]), *results
        )

    return mapped
