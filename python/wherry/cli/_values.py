"""Argument types that say what they expect."""

import math

from wherry.finetune.flags import argument
from wherry.finetune.options import Kind, amount, whole

positive_int = argument(whole(1))
non_negative_int = argument(whole(0))
positive_float = argument(Kind("X", "a number above 0", lambda x: 0 < x < math.inf, float))
non_negative_float = argument(amount())
fraction = argument(Kind("X", "a number from 0 to 1", lambda x: 0 <= x <= 1, float))
