"""The op table: what each operator declares about memory and gradients."""

from wherry._C import Schema, schema
from wherry._C import op_names as names

__all__ = ["Schema", "names", "schema"]
