"""The settings under which PyTorch's trainers are fastest on a CPU."""

import os

import wherry

# bfloat16 is slower than float32 on a CPU that must emulate it.
BF16 = wherry.amp.has_native_bfloat16()
# PyTorch frees its activations in every step. This keeps their pages, so they are faulted in once.
ENVIRONMENT = os.environ | {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(1 << 36)}
