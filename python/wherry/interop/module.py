"""The module that `from_torch` gives."""

from __future__ import annotations

import contextlib
import sys
from typing import Any

from wherry import _C, nn
from wherry._io import serialization
from wherry._io.tensor_file import row_blocks
from wherry._tensor import Tensor
from wherry._tensor.functions import exchange
from wherry.interop import mirror, program, structure
from wherry.interop.program import Call, Program, UntraceableError

FORMAT = "wherry.interop.Converted"
VERSION = 1
MAX_PROGRAMS = 64


def _is_array(value: object) -> bool:
    return hasattr(value, "__dlpack__")


def _as_tensor(value: Any) -> Tensor:
    return value if isinstance(value, Tensor) else exchange.from_dlpack(value)


class Converted(mirror.Container):
    """A PyTorch module's copy, which traces the original for each kind of call that is new."""

    def __init__(
        self, modules: list[mirror.Description], tensors: list[Tensor], original: Any = None
    ) -> None:
        super().__init__()
        mirror.build(self, modules, tensors)
        self._original = original
        self._programs: list[Program] = []
        self._untraceable: list[tuple[Call, str]] = []

    def _state(self, path: str) -> Tensor:
        *owners, name = path.split(".")
        owner: Any = self
        for child in owners:
            owner = owner._modules[child]
        tensor: Tensor = (owner._parameters if name in owner._parameters else owner._buffers)[name]
        return tensor

    def _program(self, call: Call, sizes: list[list[int]]) -> Program:
        for known in self._programs:
            if program.serves(known, call, sizes):
                return known
        if self._original is None:
            traced = "".join(f"\n  {_summary(p['call'], p['examples'])}" for p in self._programs)
            raise RuntimeError(
                f"this model was saved with no trace that fits {_summary(call, sizes)}. Call its "
                f"trace() with such arguments before saving it. It was traced for:{traced}"
            )
        from wherry.interop import tracing

        for known_call, reason in self._untraceable:
            if known_call == call:
                raise UntraceableError(reason)
        try:
            self._programs.append(tracing.trace(self._original, call, sizes))
        except UntraceableError as error:
            self._untraceable = [*self._untraceable[-MAX_PROGRAMS:], (call, str(error))]
            raise
        del self._programs[:-MAX_PROGRAMS]
        return self._programs[-1]

    def _prepare(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Call, list[Tensor]]:
        leaves: list[Any] = []
        outline = structure.flatten((args, dict(sorted(kwargs.items()))), _is_array, leaves)
        tensors = [_as_tensor(leaf) for leaf in leaves]
        dtypes, training = [x.dtype.name for x in tensors], [m.training for m in self.modules()]
        call = Call(arguments=outline, dtypes=dtypes, training=training)
        return call, tensors

    def trace(self, *args: Any, **kwargs: Any) -> None:
        """Does the tracing that this call would need, and computes nothing."""
        call, tensors = self._prepare(args, kwargs)
        self._program(call, [list(x.shape) for x in tensors])

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        call, tensors = self._prepare(args, kwargs)
        try:
            found = self._program(call, [list(x.shape) for x in tensors])
        except UntraceableError:
            found = None
        if found is None:
            from wherry.interop import live

            try:
                return live.run(self._original, self._state, call, tensors)
            except Exception:
                # The call itself was wrong, so the next one deserves its own try at tracing.
                self._untraceable = [known for known in self._untraceable if known[0] != call]
                raise
        path = self._dotted_path() if _C.origins_wanted() else None
        outputs = program.run(found["graph"], self._state, path, *tensors)
        return structure.unflatten(found["result"], iter(outputs))

    def write_back(self, module: Any = None) -> Any:
        """Copies the parameters and buffers into the original, or into `module`, and returns it."""
        module = self._original if module is None else module
        if module is None:
            raise ValueError("write_back: this model was loaded from a file; pass a PyTorch module")
        import torch

        targets = dict((*module.named_parameters(), *module.named_buffers()))
        own = dict((*self.named_parameters(), *self.named_buffers()))
        for name in sorted(targets.keys() | own.keys()):
            if name not in targets or name not in own or targets[name].shape != own[name].shape:
                raise RuntimeError(f"write_back: {name} is missing or has another shape")
        for name, target in targets.items():
            rows, first = torch.atleast_1d(target.detach()), 0
            # Copies of a few rows: memory that PyTorch has seen can no longer be reused or spilled.
            for block in row_blocks(own[name]):
                rows[first : first + len(block)] = torch.from_dlpack(block.clone())
                first += len(block)
        return module

    def _trace_variants(self) -> None:
        for known in list(self._programs):
            examples = known["examples"]
            batch = next((shape[:1] for shape in examples if shape), None)
            single = [[1, *shape[1:]] if shape[:1] == batch else shape for shape in examples]
            flags = known["call"]["training"]
            for training in (flags, [not flags[0]] * len(flags)):
                for sizes in (examples, single):
                    # Not every model has every variant. Calling a missing one says what to do.
                    with contextlib.suppress(Exception):
                        self._program({**known["call"], "training": training}, sizes)
                    self._untraceable.clear()

    def save(self, path: serialization.File, *, variants: bool = True) -> None:
        """Writes the state and the traces. `wherry.interop.load` reads them without PyTorch.

        With `variants`, each call so far is first traced in the other mode and for a batch of one.
        """
        if self._untraceable:
            reason = self._untraceable[0][1].partition("\n")[0]
            raise UntraceableError(
                f"save: this model runs only beside PyTorch, since {reason}\n"
                "Save its state_dict() with wherry.save, or call write_back()."
            )
        if not self._programs:
            raise RuntimeError("save: nothing is traced yet; call the model, or its trace(), first")
        if variants and self._original is not None:
            self._trace_variants()
        modules, tensors = mirror.describe(self, lambda tensor: tensor)
        contents = {"modules": modules, "tensors": tensors, "programs": self._programs}
        serialization.save({"format": FORMAT, "version": VERSION, **contents}, path)


def _summary(call: Call, sizes: list[list[int]]) -> str:
    shown = (f"{dtype}{shape}" for dtype, shape in zip(call["dtypes"], sizes))
    args, kwargs = structure.unflatten(call["arguments"], shown)
    listed = ", ".join([*map(str, args), *(f"{name}={value}" for name, value in kwargs.items())])
    return f"({listed}) in {'training' if call['training'][0] else 'evaluation'} mode"


def from_torch(module: Any) -> Converted:
    """A wherry module with a copy of the state of a `torch.nn.Module`, and its behaviour."""
    if "torch" not in sys.modules or not isinstance(module, sys.modules["torch"].nn.Module):
        raise TypeError(f"from_torch: expected a torch.nn.Module, got {type(module).__name__}")

    def convert(tensor: Any) -> Tensor:
        copy = mirror.copied(tensor)
        if isinstance(tensor, sys.modules["torch"].nn.Parameter):
            return nn.Parameter(copy, tensor.requires_grad)
        return copy

    return Converted(*mirror.describe(module, convert), module)


def load(path: serialization.File) -> Converted:
    """The model that `Converted.save` wrote."""
    saved = serialization.load(path)
    if not isinstance(saved, dict) or str(saved.get("format")) != FORMAT:
        raise ValueError(f"{path} is not a converted model; wherry.load reads other saved data")
    if saved.get("version") != VERSION:
        raise ValueError(
            f"{path} has version {saved.get('version')}, and this wherry reads {VERSION}"
        )
    try:
        model = Converted(saved["modules"], saved["tensors"])
        model._programs = list(saved["programs"])
    except (KeyError, IndexError, TypeError, AttributeError) as error:
        raise ValueError(f"{path} is damaged: its modules are invalid ({error!r})") from None
    return model
