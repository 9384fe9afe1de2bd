"""Pretrained language models: decoders that write text, and encoders that classify or embed it."""

from wherry.models.base import LanguageModel
from wherry.models.cache import KVCache
from wherry.models.config import ModelConfig
from wherry.models.context import Tree
from wherry.models.families import read_config
from wherry.models.loading import from_pretrained
from wherry.models.lora import add_lora, load_adapter, save_adapter
from wherry.models.rope import Rope
from wherry.models.saving import save_pretrained
from wherry.models.settings import UnsupportedModelError
from wherry.models.source import resolve
from wherry.models.weights import Weights, open_weights

__all__ = [
    "KVCache",
    "LanguageModel",
    "ModelConfig",
    "Rope",
    "Tree",
    "UnsupportedModelError",
    "Weights",
    "add_lora",
    "from_pretrained",
    "load_adapter",
    "open_weights",
    "read_config",
    "resolve",
    "save_adapter",
    "save_pretrained",
]
