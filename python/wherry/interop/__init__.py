"""PyTorch modules as wherry modules. PyTorch is imported only to trace one."""

from wherry.interop.module import Converted, from_torch, load
from wherry.interop.program import UntraceableError
from wherry.interop.structure import Record
from wherry.interop.table import UnsupportedError

__all__ = ["Converted", "Record", "UnsupportedError", "UntraceableError", "from_torch", "load"]
