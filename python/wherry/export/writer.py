"""Writes a GGUF file and its Modelfile, holding at most one layer's matrix in memory."""

import os
import shutil
from pathlib import Path

import gguf
import numpy as np

from wherry._io.files import replacing
from wherry.export.architecture import add_architecture
from wherry.export.modelfile import HEADER, modelfile_text
from wherry.export.tensors import Outgoing, outgoing_tensors, table
from wherry.export.vocabulary import add_vocabulary, model_name
from wherry.generation.sampling import Sampling
from wherry.models.gguf.names import description_of
from wherry.models.loading import outline, stored_names
from wherry.models.source import Source
from wherry.tokenizer import Tokenizer

_FILE_TYPES = {
    gguf.GGMLQuantizationType.F32: gguf.LlamaFileType.ALL_F32,
    gguf.GGMLQuantizationType.F16: gguf.LlamaFileType.MOSTLY_F16,
    gguf.GGMLQuantizationType.BF16: gguf.LlamaFileType.MOSTLY_BF16,
}


def _check_replaceable(path: Path, start: bytes, what: str) -> None:
    if not path.exists():
        return
    if path.is_file():
        with path.open("rb") as file:
            if file.read(len(start)) in (start, b""):
                return
    raise FileExistsError(f"{path} exists and is not {what}. Move it, or export somewhere else.")


def _add_sampling(writer: gguf.GGUFWriter, sampling: Sampling) -> None:
    """llama.cpp's own defaults differ from transformers', so the model's are all spelled out."""
    writer.add_sampling_temp(sampling.temperature)
    writer.add_sampling_top_k(int(sampling.top_k))
    writer.add_sampling_top_p(sampling.top_p)
    writer.add_sampling_min_p(0.0)
    writer.add_sampling_penalty_repeat(sampling.repetition_penalty)


def _write(writer: gguf.GGUFWriter, tensors: list[Outgoing], path: Path) -> None:
    needed, free = sum(tensor.nbytes for tensor in tensors), shutil.disk_usage(path.parent).free
    if needed > free:
        raise OSError(f"{path} needs {needed >> 20:,} MiB of disk, and {free >> 20:,} MiB are free")
    writer.add_file_type(_FILE_TYPES[max(tensors, key=lambda tensor: tensor.nbytes).kind])
    for tensor in tensors:
        # With `raw_dtype` the NumPy dtype is not used, unless it is uint8.
        writer.add_tensor_info(
            tensor.name, tensor.shape, np.dtype(np.float32), tensor.nbytes, raw_dtype=tensor.kind
        )
    with replacing(path) as aside:
        try:
            writer.write_header_to_file(Path(aside.name))
            writer.write_kv_data_to_file()
            writer.write_ti_data_to_file()
            for tensor in tensors:
                writer.write_tensor_data(tensor)
        finally:
            writer.close()


def export_gguf(
    name_or_folder: str | os.PathLike[str], file: str | os.PathLike[str]
) -> tuple[Path, Path]:
    """Write a model as GGUF, in its own dtype. Returns the file, and the Modelfile beside it."""
    path = Path(file)
    modelfile = path.parent / "Modelfile"
    if path == modelfile:
        raise ValueError("the GGUF file cannot be named Modelfile, since Ollama's goes beside it")
    _check_replaceable(path, b"GGUF", "a GGUF file")
    _check_replaceable(modelfile, HEADER.encode(), "a Modelfile that wherry wrote")

    source = Source(name_or_folder)
    config, tokenizer = source.config, Tokenizer(source.folder)
    writer = gguf.GGUFWriter(None, description_of(config).architecture)
    writer.add_name(model_name(tokenizer, Path(source.name).name))
    tables = [table(*item) for item in add_architecture(writer, config).items()]
    add_vocabulary(writer, tokenizer, config.vocab_size, description_of(config).tokenizer)
    _add_sampling(writer, Sampling.of(tokenizer.settings.generation))
    text = modelfile_text(tokenizer, path.name, config.context)
    names = stored_names(outline(source))

    path.parent.mkdir(parents=True, exist_ok=True)
    with source.open() as weights:
        _write(writer, [*outgoing_tensors(config, weights, names), *tables], path)
    with replacing(modelfile) as out:
        out.write(text.encode())
    return path, modelfile
