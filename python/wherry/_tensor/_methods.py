"""The functions that are methods too. `tools/describe_api.py` lists them in the stub."""

from wherry import _C, _functions


class Methods(_C.TensorBase):
    vars().update(_functions.methods())
