"""Runs a bare kernel in memory that the test lays out, and checks what it touched."""

import numpy as np
import torch
from op_bridge import memory_of, torch_dtype, wherry_arguments, wherry_dtype, wherry_tensors

from wherry import _C, _ops

GUARD = 256
# NaN in every float type, and an ordinary number.
FILLS = (0xFF, 0x3C)


class Region:
    """A tensor between guard bytes. Unless `aligned`, it has only its element's alignment."""

    def __init__(self, shape, strides, dtype, fill, aligned=False):
        self.shape, self.strides, self.dtype, self.fill = tuple(shape), tuple(strides), dtype, fill
        span = 0 if 0 in self.shape else 1 + sum((n - 1) * s for n, s in zip(shape, strides))
        self.size = span * dtype.itemsize
        self.memory = np.full(self.size + 3 * GUARD, fill, np.uint8)
        self.begin = GUARD + -self.memory.ctypes.data % 64 + (0 if aligned else dtype.itemsize)
        self.inside = self.memory[self.begin : self.begin + self.size]

    @classmethod
    def holding(cls, tensor, fill):
        region = cls(tensor.shape, tensor.stride(), tensor.dtype, fill)
        if region.size:
            source = memory_of(tensor)[tensor.storage_offset() :].view(torch.uint8)
            region.inside[:] = source.numpy()[: region.size]
        return region

    def tensor(self, dtype=None):
        dtype = wherry_dtype(dtype or self.dtype)
        if self.size == 0:
            return _C.zeros(self.shape, dtype)
        typed = _ops.view_dtype(_C.from_array(self.inside), dtype)
        return _ops.as_strided(typed, self.shape, self.strides, 0)

    def elements(self):
        """As integers, so that comparisons are of bits."""
        size = self.dtype.itemsize
        strides = [stride * size for stride in self.strides]
        return np.ndarray(self.shape, f"u{size}", self.memory, self.begin, strides)

    def guards_hold(self):
        before, after = self.memory[: self.begin], self.memory[self.begin + self.size :]
        return bool((before == self.fill).all() and (after == self.fill).all())


def inferred(case):
    return _C.infer_op(case.schema.name, **wherry_arguments(case, wherry_tensors(case)))


def accepted(case):
    """The case as the dispatcher would pass it to the kernel."""
    if inferred(case)[2]:
        return case
    return case.replaced(
        {k: t.clone(memory_format=torch.contiguous_format) for k, t in case.tensors().items()}
    )


def run_kernel(case, fill, lies_on=None, shared=()):
    """The bits of each output.

    `lies_on` maps positions of outputs to the inputs that they overwrite. The inputs in `shared`
    are one piece of memory.
    """
    lies_on = lies_on or {}
    regions = {key: Region.holding(tensor, fill) for key, tensor in case.tensors().items()}
    for key in shared:
        regions[key] = regions[shared[0]]
    arguments = wherry_arguments(case, {key: region.tensor() for key, region in regions.items()})
    layouts, scratch_bytes, _ = _C.infer_op(case.schema.name, **arguments)

    outputs, targets = [], []
    for i, layout in enumerate(layouts):
        dtype = layout and torch_dtype(layout[2])
        region = layout and (
            regions[lies_on[i]] if i in lies_on else Region(*layout[:2], dtype, fill)
        )
        outputs.append(region)
        targets.append(region and region.tensor(dtype))
    scratch = Region([scratch_bytes], [1], torch.uint8, fill, aligned=True)
    before = {key: region.memory.copy() for key, region in regions.items()}
    _C.run_op_into(
        case.schema.name, targets, scratch.tensor() if scratch_bytes else None, **arguments
    )

    assert scratch.guards_hold(), f"{case} wrote outside its scratch"
    for name, region in zip(case.schema.outputs, outputs):
        assert region is None or region.guards_hold(), f"{case} wrote outside {name}"
    results = [region and region.elements().copy() for region in outputs]
    for key, region in regions.items():
        if region in outputs:
            # What is left must be the gaps between the elements, unchanged.
            written = region.elements()
            written[...] = np.ndarray(
                written.shape, written.dtype, before[key], region.begin, written.strides
            )
        assert np.array_equal(region.memory, before[key]), f"{case} wrote to {key[0]}"
    return results


def assert_same(case, results, expected, when):
    for name, result, wanted in zip(case.schema.outputs, results, expected):
        assert wanted is None or np.array_equal(result, wanted), f"{case}: {name} changes {when}"


def can_lie_on(schema, layout, tensor):
    shape, strides, dtype = layout
    if tuple(shape) != tensor.shape or dtype.itemsize != tensor.itemsize or tensor.numel() == 0:
        return False
    steps = [(a, b) for n, a, b in zip(shape, strides, tensor.stride()) if n > 1]
    if schema.elementwise:
        return all(b != 0 for _, b in steps)
    return all(a == b for a, b in steps)


def check_reuse(case, reuse):
    """Tries the permissions that fit this case, and returns them as (output, argument)."""
    schema, tensors, layouts = case.schema, case.tensors(), inferred(case)[0]
    options = {
        i: [k for k, t in tensors.items() if k[0] in reuse[name] and can_lie_on(schema, layout, t)]
        for i, (name, layout) in enumerate(zip(schema.outputs, layouts))
        if layout and name in reuse
    }
    pairs = [(i, key) for i, keys in options.items() for key in keys]
    if not pairs:
        return set()
    apart = run_kernel(case, FILLS[0])
    for i, key in pairs:
        when = f"when {schema.outputs[i]} lies on {key[0]}"
        assert_same(case, run_kernel(case, FILLS[1], {i: key}), apart, when)

    together = {}
    for i, key in pairs:
        if key not in together.values():
            together.setdefault(i, key)
    if len(together) > 1:
        assert_same(case, run_kernel(case, FILLS[1], together), apart, "when all outputs reuse")

    for i, keys in options.items():
        # The last argument's values suit the others: it may be a divisor.
        twins = [key for key in keys if tensors[key].dtype == tensors[keys[-1]].dtype]
        if len(twins) > 1:
            same = case.replaced(dict.fromkeys(twins, tensors[keys[-1]]))
            results = run_kernel(same, FILLS[1], {i: twins[0]}, twins)
            assert_same(same, results, run_kernel(same, FILLS[0]), f"when {twins} are one")
    return {(schema.outputs[i], key[0]) for i, key in pairs}
