"""Eight of transformers' architectures with random weights, at any width, and batches for them."""

import torch
import transformers as tf

NAMES = ["bert", "distilbert", "vit", "resnet", "gpt2", "llama", "t5", "whisper"]
VOCABULARY, CLASSES, MELS, PATCH = 512, 5, 8, 4


def make_model(name, width, layers, length):
    """A model without dropout. `length` counts the tokens or patches of an example."""
    heads = max(2, width // 64)
    encoder = {
        "hidden_size": width,
        "num_hidden_layers": layers,
        "num_attention_heads": heads,
        "intermediate_size": 4 * width,
    }
    no_dropout = {"hidden_dropout_prob": 0.0, "attention_probs_dropout_prob": 0.0}
    tokens = {"vocab_size": VOCABULARY, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
    if name == "bert":
        config = tf.BertConfig(**encoder, **no_dropout, **tokens, num_labels=CLASSES)
        return tf.BertForSequenceClassification(config)
    if name == "distilbert":
        sizes = {"dim": width, "n_layers": layers, "n_heads": heads, "hidden_dim": 4 * width}
        rates = {"dropout": 0.0, "attention_dropout": 0.0, "seq_classif_dropout": 0.0}
        config = tf.DistilBertConfig(**sizes, **rates, **tokens, num_labels=CLASSES)
        return tf.DistilBertForSequenceClassification(config)
    if name == "vit":
        sizes = {"image_size": image_size(length), "patch_size": PATCH}
        config = tf.ViTConfig(**encoder, **no_dropout, **sizes, num_labels=CLASSES)
        return tf.ViTForImageClassification(config)
    if name == "resnet":
        sizes = {
            "embedding_size": width // 2,
            "hidden_sizes": [width, 2 * width],
            "depths": [layers] * 2,
        }
        return tf.ResNetForImageClassification(tf.ResNetConfig(**sizes, num_labels=CLASSES))
    if name == "gpt2":
        sizes = {"n_embd": width, "n_layer": layers, "n_head": heads}
        rates = {"resid_pdrop": 0.0, "embd_pdrop": 0.0, "attn_pdrop": 0.0}
        return tf.GPT2LMHeadModel(tf.GPT2Config(**sizes, **rates, **tokens))
    if name == "llama":
        return tf.LlamaForCausalLM(
            tf.LlamaConfig(**encoder, **tokens, num_key_value_heads=heads // 2)
        )
    if name == "t5":
        sizes = {
            "d_model": width,
            "d_kv": width // heads,
            "d_ff": 4 * width,
            "num_layers": layers,
            "num_heads": heads,
        }
        config = tf.T5Config(**sizes, **tokens, dropout_rate=0.0, decoder_start_token_id=0)
        return tf.T5ForConditionalGeneration(config)
    stack = {"layers": layers, "attention_heads": heads, "ffn_dim": 4 * width}
    sizes = {f"{side}_{key}": n for side in ("encoder", "decoder") for key, n in stack.items()}
    sizes |= {"d_model": width, "num_mel_bins": MELS, "max_source_positions": length}
    config = tf.WhisperConfig(
        **sizes, **tokens, decoder_start_token_id=1, begin_suppress_tokens=None
    )
    return tf.WhisperForConditionalGeneration(config)


def image_size(length):
    return PATCH * round(length**0.5)


def make_batch(name, size, length):
    """Keyword arguments with labels, so that the model gives a loss. Some texts are padded."""
    classes, tokens = torch.randint(CLASSES, (size,)), torch.randint(3, VOCABULARY, (size, length))
    if name in ("vit", "resnet"):
        side = image_size(length) * (2 if name == "resnet" else 1)
        return {"pixel_values": torch.randn(size, 3, side, side), "labels": classes}
    short = tokens[:, : length // 2].clone()
    if name == "whisper":
        return {"input_features": torch.randn(size, MELS, 2 * length), "labels": short}
    mask = (torch.arange(length) < length - torch.arange(size)[:, None] % 3).long()
    labels = {"t5": short, "bert": classes, "distilbert": classes}.get(
        name, tokens.masked_fill(mask == 0, -100)
    )
    return {"input_ids": tokens, "attention_mask": mask, "labels": labels}
