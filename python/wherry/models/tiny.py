"""`tiny`: an untrained GPT-2 over bytes, for trying wherry without a network."""

from __future__ import annotations

import functools
import random
from array import array
from pathlib import Path

import wherry
from wherry import Tensor
from wherry._io.files import write_json
from wherry._io.tensor_file import Outgoing, write_tensors
from wherry.models.byte_level import END_ID, VOCAB_SIZE, byte_tokenizer_files
from wherry.models.families import gpt2, read_config
from wherry.models.folder import temporary_folder
from wherry.models.weights import SINGLE


def _initial(name: str, like: Tensor, generator: random.Random) -> Tensor:
    if like.ndim == 1:
        return wherry.full(like.shape, 1.0 if name.endswith("weight") else 0.0)
    # Python's generator, so that making the model leaves wherry's random stream alone.
    values = array("f", ((generator.random() - 0.5) * 0.07 for _ in range(like.numel())))
    return wherry.frombuffer(values, dtype=wherry.float32).view(like.shape)


@functools.cache
def tiny_folder() -> Path:
    """A model folder that lasts as long as this process, and is the same in every process."""
    folder = temporary_folder("tiny")
    for name, text in byte_tokenizer_files().items():
        (folder / name).write_text(text, "utf-8")
    settings = {
        "model_type": "gpt2",
        "architectures": ["GPT2LMHeadModel"],
        "vocab_size": VOCAB_SIZE,
        "n_positions": 1024,
        "n_embd": 64,
        "n_layer": 2,
        "n_head": 4,
        "activation_function": "gelu_new",
        "layer_norm_epsilon": 1e-5,
        "attn_pdrop": 0.0,
        "embd_pdrop": 0.0,
        "resid_pdrop": 0.0,
        "bos_token_id": END_ID,
        "eos_token_id": END_ID,
    }
    write_json(folder / "config.json", settings)
    generator = random.Random(0)
    shapes = gpt2.GPT2(read_config(folder), wherry.float32).named_parameters()
    write_tensors(folder / SINGLE, {n: Outgoing.of(_initial(n, p, generator)) for n, p in shapes})
    return folder
