"""A function for each form of each declared op. The build writes their stubs, `_ops.pyi`."""

from wherry import _C, _engine  # noqa: F401

globals().update(_C.op_functions())
reshape, contiguous, sum_to = _C.reshape, _C.contiguous, _C.sum_to
