"""A model's settings as GGUF metadata. What llama.cpp would compute differently is refused."""

import math

import gguf

from wherry.models import ModelConfig, Rope

ARCHITECTURES = {
    "gpt2": gguf.MODEL_ARCH.GPT2,
    "llama": gguf.MODEL_ARCH.LLAMA,
    "qwen2": gguf.MODEL_ARCH.QWEN2,
    "qwen3": gguf.MODEL_ARCH.QWEN3,
}
_TANH_GELUS = ("gelu_new", "gelu_fast", "gelu_pytorch_tanh")


def _is_usual_yarn(scaling: dict[str, float]) -> bool:
    amplitude = 1 + 0.1 * math.log(max(1.0, scaling["factor"]))
    ramp = (scaling["beta_fast"], scaling["beta_slow"], scaling["truncate"])
    return ramp == (32, 1, True) and math.isclose(scaling["attention_factor"], amplitude)


def check_architecture(config: ModelConfig) -> None:
    family, rope = config.family, config.rope
    if family not in ARCHITECTURES:
        raise ValueError(f"cannot export a {family} model, only {', '.join(ARCHITECTURES)}")
    activations = _TANH_GELUS if family == "gpt2" else ("silu", "swish")
    lacks = {
        f"its activation, {config.activation}": config.activation not in activations,
        "its attention scale": config.scale_by_depth or not config.scale_by_head_dim,
        "its attention biases": family == "qwen3" and config.qkv_bias,
        "its head_dim": family == "qwen2" and config.head_dim * config.heads != config.width,
        "its RoPE scaling": rope and rope.kind == "llama3" and family != "llama",
        "its YaRN settings": rope and rope.kind == "yarn" and not _is_usual_yarn(rope.scaling),
    }
    for what, needed in lacks.items():
        if needed:
            raise ValueError(f"cannot export this {family} model: llama.cpp would ignore {what}")


def rope_divisors(config: ModelConfig) -> list[float] | None:
    """Llama 3's scaling, which llama.cpp takes as a tensor: what each frequency is divided by."""
    if config.rope is None or config.rope.kind != "llama3":
        return None
    plain, scaled = (r.frequencies(config.head_dim) for r in (Rope(config.rope.theta), config.rope))
    return [before / after for before, after in zip(plain, scaled, strict=True)]


def add_architecture(writer: gguf.GGUFWriter, config: ModelConfig) -> None:
    writer.add_vocab_size(config.vocab_size)
    writer.add_context_length(config.context)
    writer.add_block_count(config.layers)
    writer.add_embedding_length(config.width)
    writer.add_feed_forward_length(config.inner)
    writer.add_head_count(config.heads)
    writer.add_head_count_kv(config.kv_heads)
    writer.add_key_length(config.head_dim)
    writer.add_value_length(config.head_dim)
    rope = config.rope
    if rope is None:
        writer.add_layer_norm_eps(config.norm_eps)
        return
    writer.add_layer_norm_rms_eps(config.norm_eps)
    writer.add_rope_dimension_count(config.head_dim)
    writer.add_rope_freq_base(rope.theta)
    if rope.kind in ("linear", "yarn"):
        writer.add_rope_scaling_type(gguf.RopeScalingType(rope.kind))
        writer.add_rope_scaling_factor(rope.scaling["factor"])
    if rope.kind == "yarn":
        writer.add_rope_scaling_orig_ctx_len(int(rope.scaling["original_max_position_embeddings"]))
