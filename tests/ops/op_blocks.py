"""GGUF blocks for samples and references, with the `gguf` package as the oracle."""

import math

import gguf
import numpy as np
import torch

# For each type, where a block keeps its float16 scales, and how large the rest makes a value.
SCALES = {2: ([0], 8), 3: ([0, 2], 8), 6: ([0], 16), 7: ([0, 2], 16), 8: ([0], 128)}
SCALES |= {12: ([0, 2], 512), 13: ([0, 2], 1024), 14: ([208], 4096)}


def quantized(kind, *shape):
    """Random blocks of so many values, which are of the order of 1. Every bit is used."""
    values, size = gguf.GGML_QUANT_SIZES[gguf.GGMLQuantizationType(kind)]
    rng = np.random.default_rng([kind, *shape])
    blocks = rng.integers(0, 256, (math.prod(shape) // values, size), np.uint8)
    places, reach = SCALES[kind]
    for at in places:
        scales = rng.uniform(-1, 1, (len(blocks), 1)) / reach
        blocks[:, at : at + 2] = scales.astype(np.float16).view(np.uint8)
    return torch.from_numpy(blocks).reshape(*shape[:-1], shape[-1] // values * size)


def dequantized(blocks, kind):
    kind = gguf.GGMLQuantizationType(kind)
    if blocks.numel() == 0:
        return torch.zeros(gguf.quant_shape_from_byte_shape(blocks.shape, kind))
    return torch.from_numpy(gguf.dequantize(blocks.contiguous().numpy(), kind))


def requantized(x, kind):
    values = x.float().contiguous().numpy()
    return torch.from_numpy(gguf.quantize(values, gguf.GGMLQuantizationType(kind)))
