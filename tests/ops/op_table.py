"""The declared ops, each with the cases that its `test` key describes."""

import math
import os
import re
from dataclasses import dataclass, replace
from pathlib import Path

import pytest
import torch
import yaml
from op_blocks import dequantized, requantized
from op_samples import DTYPES, Sampler

from wherry import _C

GROUPS = {
    "float": ["float32", "float64"],
    "half": ["bfloat16", "float16"],
    "int": ["int64", "int32", "uint8"],
}
KEYS = {"args", "torch", "dtypes", "domain", "attrs", "tolerance", "finite_differences", "edges"}
SMALL = 500
_ONLY = os.environ.get("WHERRY_TEST_DTYPES", ",".join(DTYPES)).split(",")


def _listed(value):
    return value if isinstance(value, list) else [value]


def _read_entries():
    entries = {}
    for path in sorted((Path(__file__).parents[2] / "ops").glob("*.yaml")):
        for op in yaml.load(path.read_text(), getattr(yaml, "CSafeLoader", yaml.SafeLoader)):
            entries[op["op"].partition("(")[0]] = _listed(op.get("test", []))
    return entries


ENTRIES = _read_entries()


@dataclass(frozen=True)
class Case:
    """One call of an op. Its tensors are PyTorch's."""

    schema: object
    entry: dict
    dtype: torch.dtype
    arguments: dict

    def tensors(self):
        """By (argument, position in its list, or None)."""
        found = {}
        for name, value in self.arguments.items():
            for position, item in enumerate(value) if isinstance(value, list) else [(None, value)]:
                if isinstance(item, torch.Tensor):
                    found[name, position] = item
        return found

    def replaced(self, tensors):
        """The same call on other tensors, which may be wherry's."""
        arguments = {k: list(v) if isinstance(v, list) else v for k, v in self.arguments.items()}
        for (name, position), tensor in tensors.items():
            if position is None:
                arguments[name] = tensor
            else:
                arguments[name][position] = tensor
        return replace(self, arguments=arguments)

    def differentiable(self):
        names = self.schema.differentiable
        return [k for k, t in self.tensors().items() if k[0] in names and t.is_floating_point()]

    @property
    def is_small(self):
        return all(tensor.numel() < SMALL for tensor in self.tensors().values())

    def reference(self):
        """PyTorch's leading outputs."""
        names = {"torch": torch, "F": torch.nn.functional, "aten": torch.ops.aten, "math": math}
        names |= {"dequantized": dequantized, "requantized": requantized}
        result = eval(self.entry["torch"], names | self.arguments)
        return [result] if isinstance(result, torch.Tensor) else list(result)

    def __str__(self):
        def show(value):
            if isinstance(value, torch.Tensor):
                strides = "" if value.is_contiguous() else f" strides {value.stride()}"
                return f"{str(value.dtype)[6:]}{list(value.shape)}{strides}"
            return f"[{', '.join(map(show, value))}]" if isinstance(value, list) else str(value)

        shown = ", ".join(f"{name}={show(value)}" for name, value in self.arguments.items())
        return f"{self.schema.name}({shown})"


def _bind(schema, args, kwargs):
    words = {"None": None, "true": True, "false": False}
    defaults = re.findall(r"(\w+): [\w\[\]?]+ = (\[.*?\]|[^,)]+)", schema.signature)
    names = [name for name, _, _ in schema.arguments]
    return {n: eval(text, words) for n, text in defaults} | dict(zip(names, args)) | kwargs


def _attrs(entry):
    for attrs in _listed(entry.get("attrs", {})):
        yield {name: DTYPES.get(v, v) if isinstance(v, str) else v for name, v in attrs.items()}


def _calls(schema, entry, sampler, edges):
    domain = entry.get("domain", [-3, 3])
    if "args" in entry:
        for text in [] if edges else _listed(entry["args"]):
            is_set = re.fullmatch(r"(reductions|lanes|scatters)\(.*\)", text)
            yield from eval(text if is_set else f"[call({text})]", sampler.namespace())
        return
    assert schema.elementwise, f"{schema.name} is not elementwise, so its test needs args"
    for attrs in _attrs(entry):
        if edges:
            yield (), sampler.edges(schema.tensors, domain) | attrs
            continue
        for tensors in sampler.elementwise(schema.tensors, domain, not schema.unread):
            # The other dtypes go through the same loops as these two do.
            small = all(tensor.numel() < SMALL for tensor in tensors.values())
            if small or sampler.dtype in (torch.bfloat16, dtypes_of(entry)[0]):
                yield (), tensors | attrs


def dtypes_of(entry):
    groups = entry.get("dtypes", ["float"])
    return [DTYPES[name] for group in groups for name in GROUPS.get(group, [group])]


def cases(name, only=None, edges=False):
    schema = _C.schema(name)
    for entry in ENTRIES[name]:
        for dtype in dtypes_of(entry):
            if str(dtype)[6:] in _ONLY and (only is None or dtype in only):
                for args, kwargs in _calls(schema, entry, Sampler(dtype, name), edges):
                    yield Case(schema, entry, dtype, _bind(schema, args, kwargs))


def every_op(condition=lambda schema: True):
    """Parametrizes a test by `name`. Collectives need several processes, and have their own."""
    schemas = [_C.schema(name) for name in _C.op_names()]
    chosen = [s for s in schemas if ENTRIES[s.name] and not s.collective and condition(s)]
    return pytest.mark.parametrize(
        "name", [pytest.param(s.name, id=f"{s.family}-{s.name}") for s in chosen]
    )


def has_reference(schema):
    return any("torch" in entry for entry in ENTRIES[schema.name])


def has_edges(entry):
    return "args" not in entry and "torch" in entry and entry.get("edges", True)
