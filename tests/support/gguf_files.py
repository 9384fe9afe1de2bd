"""Changes GGUF files with the `gguf` package alone."""

import gguf
import numpy as np
from gguf import GGMLQuantizationType as Type

# Where the float16 scales lie in the blocks that the package can unpack but not make.
_SCALES = {Type.Q4_K: (0, 2), Type.Q5_K: (0, 2), Type.Q6_K: (208,), Type.Q2_K: (80, 82)}


def in_blocks(values, kind):
    """The values in this type; or for a K type, random blocks of their shape."""
    if kind not in _SCALES:
        return gguf.quantize(values, kind)
    count, size = gguf.GGML_QUANT_SIZES[kind]
    blocks = np.random.default_rng(0).integers(0, 256, (values.size // count, size), np.uint8)
    for place in _SCALES[kind]:
        blocks[:, place : place + 2] = np.float16([2e-4 if place != 2 else 1.5e-3]).view(np.uint8)
    return blocks.reshape(len(values), -1)


def rewritten(path, target, keys=None, tensors=lambda name, data, kind: (data, kind), names=None):
    """A copy with other keys, of which None removes one, and other tensors.

    Tensors that `names` gives the same new name are joined, in the order of `names`.
    """
    reader = gguf.GGUFReader(path)
    writer = gguf.GGUFWriter(target, reader.fields["general.architecture"].contents())
    for key, field in reader.fields.items():
        if not key.startswith("GGUF.") and key != "general.architecture":
            inner = field.types[1] if field.types[1:] else None
            writer.add_key_value(key, field.contents(), field.types[0], inner)
    for key, value in (keys or {}).items():
        writer.kv_data[0].pop(key, None)
        if value is not None:
            writer.add_key_value(key, value, gguf.GGUFValueType.get_type(value))
    names, old = names or {}, {tensor.name: tensor.data for tensor in reader.tensors}
    for new in dict.fromkeys(names.values()):
        writer.add_tensor(new, np.concatenate([old[name] for name in names if names[name] == new]))
    for tensor in reader.tensors:
        if tensor.name in names:
            continue
        if changed := tensors(tensor.name, tensor.data, tensor.tensor_type):
            writer.add_tensor(tensor.name, changed[0], raw_dtype=changed[1])
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return target


def unpacked(path, target):
    def to_float32(name, data, kind):
        return gguf.dequantize(data, kind).astype(np.float32), Type.F32

    return rewritten(path, target, tensors=to_float32)
