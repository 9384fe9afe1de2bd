"""Granite 4.0's releases without experts or Mamba layers: Granite with a joined MLP."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from wherry.models.config import ModelConfig
from wherry.models.decoder import FULL, MLP, Block, BlockNames, Decoder, DecoderModel
from wherry.models.families import granite
from wherry.models.family import AS_SAVED, Family
from wherry.models.settings import Settings


def read(settings: Settings) -> ModelConfig:
    if settings.get("num_local_experts") != 0:
        settings.unsupported("num_local_experts", "it trains dense models only, which have 0")
    types = settings.get("layer_types")
    if not isinstance(types, list) or any(kind not in ("attention", FULL) for kind in types):
        settings.unsupported(
            "layer_types", "it has no Mamba layer. Use the release whose name lacks the -h-."
        )
    settings.ignore("num_experts_per_tok", *(key for key in settings.values if "mamba" in key))
    settings.choice("normalization_function", "rmsnorm", ["rmsnorm"])
    if settings.get("position_embedding_type") != "rope":
        settings.unsupported("position_embedding_type", "it knows rope")
    inner = settings.count("shared_intermediate_size", 1024)
    settings.override(layer_types=None, intermediate_size=inner)
    return replace(granite.read(settings), mlp_bias=False)


_MLP = partial(MLP, names=("input_linear", "output_linear"))
_BLOCK = partial(Block, mlp=_MLP, names=BlockNames(mlp="shared_mlp"))
_RENAMES = {
    "shared_mlp.input_linear": "mlp.gate_proj mlp.up_proj",
    "shared_mlp.output_linear": "mlp.down_proj",
}

FAMILY = Family(
    ("GraniteMoeHybridForCausalLM", "GraniteMoeHybridModel"),
    read,
    partial(DecoderModel, body=partial(Decoder, block=_BLOCK)),
    tokenizer=AS_SAVED,
    # To llama.cpp it is a Granite, and it is read back as one.
    gguf=replace(granite.GGUF, settings=None, renames=_RENAMES),
)
