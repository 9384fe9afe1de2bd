"""The tensor classes, constants and functions that `wherry` exports."""

import math
from typing import Any

from wherry import _C
from wherry._C import Generator as Generator
from wherry._C import default_generator as default_generator
from wherry._C import dtype as dtype
from wherry._C import get_num_threads as get_num_threads
from wherry._C import promote_types as promote_types
from wherry._C import result_type as result_type
from wherry._C import set_num_threads as set_num_threads
from wherry._tensor import _types
from wherry._tensor import functions as _functions
from wherry._tensor._types import Size as Size
from wherry._tensor._types import device as device
from wherry._tensor._types import finfo as finfo
from wherry._tensor._types import iinfo as iinfo
from wherry._tensor._types import layout as layout
from wherry._tensor._types import memory_format as memory_format
from wherry._tensor.functions import _results
from wherry._tensor.legacy import typed_class as _typed_class
from wherry._tensor.printing import set_printoptions as set_printoptions
from wherry._tensor.tensor import Tensor as Tensor

float32: _C.dtype = _C.float32
float64: _C.dtype = _C.float64
float16: _C.dtype = _C.float16
bfloat16: _C.dtype = _C.bfloat16
int64: _C.dtype = _C.int64
int32: _C.dtype = _C.int32
uint8: _C.dtype = _C.uint8
bool: _C.dtype = _C.bool
float: _C.dtype = float32
double: _C.dtype = float64
half: _C.dtype = float16
long: _C.dtype = int64
int: _C.dtype = int32

FloatTensor = _typed_class(float32)
DoubleTensor = _typed_class(float64)
HalfTensor = _typed_class(float16)
BFloat16Tensor = _typed_class(bfloat16)
LongTensor = _typed_class(int64)
IntTensor = _typed_class(int32)
ByteTensor = _typed_class(uint8)
BoolTensor = _typed_class(bool)

strided = _types.layout.strided
contiguous_format = _types.memory_format.contiguous_format
preserve_format = _types.memory_format.preserve_format
channels_last = _types.memory_format.channels_last
channels_last_3d = _types.memory_format.channels_last_3d

e, inf, nan, pi = math.e, math.inf, math.nan, math.pi
newaxis = None
return_types = _results

PUBLIC: dict[str, Any] = _functions.exported() | {
    name: value
    for name, value in globals().items()
    if not name.startswith("_") and name not in ("math", "Any")
}
