"""The answers that send a script which asks for Apple's GPU to the CPU."""

from wherry.cuda import device_count as device_count
from wherry.cuda import is_available as is_available
