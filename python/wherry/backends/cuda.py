"""Nothing reads these switches."""

from types import SimpleNamespace

from wherry.backends.absent import is_built as is_built
from wherry.backends.cudnn import flags

matmul = SimpleNamespace(allow_tf32=False, fp32_precision="none")
sdp_kernel = flags


def enable_flash_sdp(enabled: bool) -> None:
    """Has nothing to choose: there is one attention kernel."""


enable_math_sdp = enable_mem_efficient_sdp = enable_cudnn_sdp = enable_flash_sdp
