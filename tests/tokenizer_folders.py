"""Small tokenizers with each family's way of splitting text and of writing chats."""

import functools
import json
from pydoc_data.topics import topics

import pytest
import tokenizers
from tokenizers import Regex, decoders, models, normalizers, pre_tokenizers, processors, trainers

from wherry.finetune.data import DataOptions, prepare
from wherry.models.families.qwen2 import SPLIT as QWEN2_SPLIT
from wherry.tokenizer import Tokenizer

CORPUS = [topics[name] for name in sorted(topics)[:12]] + ["a" * 64, "12 345 6789 " * 40] * 9

HEADERS = """{{- bos_token }}
{%- for m in messages %}
    {{- '<|start_header_id|>' + m.role + '<|end_header_id|>\\n\\n' }}
    {%- if m.role == 'system' %}{{ strftime_now('%d %b %Y') + '\\n' }}{% endif %}
    {{- m.content | trim + '<|eot_id|>' }}
{%- endfor %}
{%- if add_generation_prompt %}{{ '<|start_header_id|>assistant<|end_header_id|>\\n\\n' }}
{%- endif %}"""

CHATML = """{%- if tools %}{{ '<|im_start|>system\\n' + tools | tojson + '<|im_end|>\\n' }}
{%- endif %}
{%- for m in messages %}
    {{- '<|im_start|>' + m.role + '\\n' + m.content }}
    {%- for call in m.tool_calls %}{{ '<call>' + call | tojson + '</call>' }}{% endfor %}
    {{- '<|im_end|>\\n' }}
{%- endfor %}
{%- if add_generation_prompt %}{{ '<|im_start|>assistant\\n' }}{% endif %}"""

# Only the last answer keeps its reasoning, so a chat's text does not begin with its prefixes' text.
THINKING = """{%- for m in messages %}
    {%- set parts = m.content.split('</think>') %}
    {{- '<|im_start|>' + m.role + '\\n' }}
    {%- if m.role == 'assistant' and loop.last %}
        {{- (parts[0] if parts | length > 1 else '<think>') + '</think>\\n\\n' }}
    {%- endif %}
    {{- parts[-1].lstrip() + '<|im_end|>\\n' }}
{%- endfor %}
{%- if add_generation_prompt %}{{ '<|im_start|>assistant\\n' }}{% endif %}"""

ROLE_LINES = """{% for m in messages %}
{{ '<|' + m['role'] + '|>\\n' + m['content'] + eos_token }}
{% if loop.last and add_generation_prompt %}
{{ '<|assistant|>' }}
{% endif %}
{% endfor %}"""

BRACKETS = """{%- for m in messages %}
    {%- if m.role == 'assistant' %}{{ ' ' + m.content.strip() + ' ' + eos_token }}
    {%- else %}{{ bos_token + '[INST] ' + m.content.strip() + ' [/INST]' }}{% endif %}
{%- endfor %}"""


def byte_level(pattern, control):
    backend = tokenizers.Tokenizer(models.BPE())
    split = [pre_tokenizers.Split(Regex(pattern), "isolated")] if pattern else []
    to_bytes = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=not pattern)
    backend.pre_tokenizer = pre_tokenizers.Sequence([*split, to_bytes])
    backend.decoder = decoders.ByteLevel()
    backend.post_processor = processors.ByteLevel(trim_offsets=True)
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(vocab_size=700, initial_alphabet=alphabet, show_progress=False)
    backend.train_from_iterator(CORPUS, trainer)
    backend.add_special_tokens(control)
    return backend


def sentencepiece():
    learner = tokenizers.Tokenizer(models.BPE())
    learner.pre_tokenizer = pre_tokenizers.Metaspace()
    text = [" ".join(text.split()) for text in CORPUS]
    learner.train_from_iterator(text, trainers.BpeTrainer(vocab_size=440, show_progress=False))
    learned = json.loads(learner.to_str())["model"]
    merged = ["".join(pair) for pair in learned["merges"]]
    pieces = ["<unk>", "<s>", "</s>", *(f"<0x{b:02X}>" for b in range(256)), *merged]
    vocab = {piece: i for i, piece in enumerate(dict.fromkeys([*pieces, *learned["vocab"]]))}
    merges = [tuple(pair) for pair in learned["merges"]]
    backend = tokenizers.Tokenizer(models.BPE(vocab, merges, unk_token="<unk>", byte_fallback=True))
    backend.normalizer = normalizers.Sequence(
        [normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")]
    )
    to_text = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]
    backend.decoder = decoders.Sequence([*to_text, decoders.Strip(" ", 1)])
    backend.add_special_tokens(pieces[:3])
    return starting_with(backend, "<s>")


def starting_with(backend, bos):
    special = [(bos, backend.token_to_id(bos))]
    backend.post_processor = processors.TemplateProcessing(f"{bos} $A", special_tokens=special)
    return backend


def family(name):
    """The pipeline, the model type and the tokenizer's config."""
    if name == "gpt2":
        return byte_level(None, ["<|endoftext|>"]), "gpt2", {}
    if name == "llama3":
        bos, eos = "<|begin_of_text|>", "<|eot_id|>"
        control = [bos, "<|start_header_id|>", "<|end_header_id|>", eos]
        backend = byte_level(QWEN2_SPLIT.replace(r"|\p{N}|", r"|\p{N}{1,3}|"), control)
        config = {"tokenizer_class": "PreTrainedTokenizerFast", "chat_template": HEADERS}
        return starting_with(backend, bos), "llama", config | {"bos_token": bos, "eos_token": eos}
    if name in ("qwen2", "qwen3"):
        backend = byte_level(QWEN2_SPLIT, ["<|endoftext|>", "<|im_start|>", "<|im_end|>"])
        backend.add_tokens(["<think>", "</think>"])
        config = {"tokenizer_class": "Qwen2Tokenizer", "eos_token": "<|im_end|>"}
        return backend, name, config | {"chat_template": CHATML if name == "qwen2" else THINKING}
    legacy = name == "llama2"
    config = {"tokenizer_class": "LlamaTokenizer", "legacy": legacy}
    return sentencepiece(), "llama", config | {"chat_template": BRACKETS if legacy else ROLE_LINES}


@pytest.fixture(scope="session")
def tokenizer_folder(tmp_path_factory):
    """From "gpt2", "llama2", "tinyllama", "llama3", "qwen2" or "qwen3" to a folder."""

    @functools.cache
    def make(name):
        folder = tmp_path_factory.mktemp(name)
        backend, model_type, config = family(name)
        backend.save(str(folder / "tokenizer.json"))
        (folder / "tokenizer_config.json").write_text(json.dumps(config))
        (folder / "config.json").write_text(json.dumps({"model_type": model_type}))
        return folder

    return make


@pytest.fixture
def load(tmp_path):
    """Saves a file and prepares it, holding nothing out."""
    opened = []

    def load(name, content, tokenizer=None, length=256, **options):
        if content is not None:
            data = content if isinstance(content, bytes) else content.encode()
            (tmp_path / name).write_bytes(data)
        options = DataOptions(tmp_path / name, **({"held_out": 0} | options))
        opened.append(prepare(options, tokenizer or Tokenizer.of_bytes(), length))
        return opened[-1]

    yield load
    for dataset in opened:
        dataset.close()


ROPE = {
    "llama2": {"rope_type": "linear", "factor": 2.0},
    "llama3": {
        "rope_type": "llama3",
        "factor": 8.0,
        "low_freq_factor": 1.0,
        "high_freq_factor": 4.0,
        "original_max_position_embeddings": 32,
    },
    "qwen2": {"rope_type": "yarn", "factor": 2.0, "original_max_position_embeddings": 128},
}


@pytest.fixture(scope="session")
def model_folder(tokenizer_folder, tmp_path_factory):
    """A family's tokenizer with random weights, large enough that every layer matters."""
    import torch
    from transformers import AutoConfig, AutoModelForCausalLM

    @functools.cache
    def make(name, dtype="float32", **settings):
        tokenizer, folder = Tokenizer(tokenizer_folder(name)), tmp_path_factory.mktemp(name)
        settings = {
            "vocab_size": tokenizer.vocab_size + 5,
            "hidden_size": 64,
            "num_hidden_layers": 2,
            "num_attention_heads": 4,
            "max_position_embeddings": 256,
            "bos_token_id": tokenizer.bos_id,
            "eos_token_id": tokenizer.eos_id,
            "tie_word_embeddings": name in ("gpt2", "llama3", "qwen3"),
        } | settings
        if name != "gpt2":
            rope = {"rope_theta": 500.0} | ROPE.get(name, {"rope_type": "default"})
            settings |= {"intermediate_size": 96, "num_key_value_heads": 2, "rope_parameters": rope}
            settings |= {"attention_bias": True} if name == "tinyllama" else {}
            settings |= {"head_dim": 32} if name == "qwen3" else {}
        kind = json.loads((tokenizer_folder(name) / "config.json").read_text())["model_type"]
        torch.manual_seed(0)
        model = AutoModelForCausalLM.from_config(AutoConfig.for_model(kind, **settings))
        for parameter in model.parameters():
            parameter.data += 0.15 * torch.randn_like(parameter)
        model.to(getattr(torch, dtype)).save_pretrained(folder)
        tokenizer.save(folder)
        return folder

    return make
