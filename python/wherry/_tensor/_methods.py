"""The base that `methods.py` fills. `tools/describe_api.py` writes its stub."""

from wherry import _C


class Methods(_C.TensorBase):
    pass
