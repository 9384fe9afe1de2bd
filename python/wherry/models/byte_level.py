"""A tokenizer that needs no download: one token a byte, and three control tokens."""

import json

_END, _TURN_START, _TURN_END = _CONTROL = ("<|endoftext|>", "<|im_start|>", "<|im_end|>")
END_ID, VOCAB_SIZE = 256, 256 + len(_CONTROL)
_TEMPLATE = (
    "{% for message in messages %}"
    "{{ '<|im_start|>' + message['role'] + '\\n' + message['content'] + '<|im_end|>\\n' }}"
    "{% endfor %}"
    "{% if add_generation_prompt %}{{ '<|im_start|>assistant\\n' }}{% endif %}"
)


def _byte_symbols() -> list[str]:
    """Byte-level vocabularies spell visible Latin-1 bytes as themselves, the rest from U+0100."""
    spare = iter(range(256, 512))
    return [
        chr(byte if chr(byte).isprintable() and byte != 32 else next(spare)) for byte in range(256)
    ]


def byte_tokenizer_files() -> dict[str, str]:
    """The files of the tokenizer, by name, in the form that transformers reads."""
    byte_level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False}
    flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
    symbols = [*_byte_symbols(), *_CONTROL]
    files = {
        "tokenizer.json": {
            "version": "1.0",
            "added_tokens": [
                {"id": symbols.index(text), "content": text, "special": True, **flags}
                for text in _CONTROL
            ],
            "pre_tokenizer": byte_level,
            "decoder": byte_level,
            "model": {"type": "BPE", "vocab": {s: i for i, s in enumerate(symbols)}, "merges": []},
        },
        "tokenizer_config.json": {
            "tokenizer_class": "GPT2Tokenizer",
            **dict.fromkeys(("bos_token", "eos_token", "pad_token", "unk_token"), _END),
        },
        "generation_config.json": {
            "bos_token_id": symbols.index(_END),
            "pad_token_id": symbols.index(_END),
            "eos_token_id": [symbols.index(_END), symbols.index(_TURN_END)],
        },
    }
    texts = {name: json.dumps(value, indent=1) + "\n" for name, value in files.items()}
    return texts | {"chat_template.jinja": _TEMPLATE}
