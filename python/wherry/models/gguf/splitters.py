"""The ways of splitting text that llama.cpp has built in, of which a file names one."""

from dataclasses import dataclass

DIGITS, BYTE_LEVEL = "Digits", "ByteLevel"

_CONTRACTION = "(?i:'s|'t|'re|'ve|'m|'ll|'d)"
_GPT2 = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)"
_LEAD = r"[^\r\n\p{L}\p{N}]?"
_SPACE = r"|\s*[\r\n]+|\s+(?!\S)|\s+"
_UPPER, _LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"


def _by_letters(number: str, letter: str = r"\p{L}", word: str = r"\p{L}") -> tuple[str]:
    return (rf"{_CONTRACTION}|{_LEAD}{word}+|{number}| ?[^\s{letter}\p{{N}}]+[\r\n]*{_SPACE}",)


def _by_case(number: str, ending: str) -> tuple[str]:
    words = f"{_LEAD}{_UPPER}*{_LOWER}+{ending}|{_LEAD}{_UPPER}+{_LOWER}*{ending}"
    return (rf"{words}|{number}| ?[^\s\p{{L}}\p{{N}}]+[\r\n/]*{_SPACE}",)


@dataclass(frozen=True)
class Splitter:
    #: Its names in `tokenizer.ggml.pre`. The first is the one to write.
    names: tuple[str, ...]
    #: Regular expressions, or steps of the `tokenizers` library, applied in turn.
    steps: tuple[str, ...]
    #: A word that is in the vocabulary is one token, whether or not the merges lead to it.
    whole_words: bool = False


SPLITTERS = (
    Splitter(("gpt-2", "phi-2", "mpt", "olmo", "granite-docling"), (BYTE_LEVEL,)),
    Splitter(("smollm", "refact", "starcoder"), (DIGITS, BYTE_LEVEL)),
    Splitter(("qwen2", "deepseek-r1-qwen", "megrez", "kormo"), _by_letters(r"\p{N}")),
    Splitter(("qwen35",), _by_letters(r"\p{N}", r"\p{L}\p{M}", r"[\p{L}\p{M}]")),
    Splitter(
        ("llama-bpe", "llama3", "llama-v3", "lfm2", "falcon3", "midm-2.0"),
        _by_letters(r"\p{N}{1,3}"),
        True,
    ),
    Splitter(("dbrx", "smaug-bpe"), _by_letters(r"\p{N}{1,3}")),
    Splitter(("gpt-4o", "llama4", "kanana2"), _by_case(r"\p{N}{1,3}", f"{_CONTRACTION}?")),
    Splitter(("tekken", "pixtral"), _by_case(r"\p{N}", ""), True),
    # For files from before the splitters had names.
    Splitter(("default",), (r"[\p{P}\$\+<=>\^~\|]+", _GPT2, r"\p{N}+", "[0-9][0-9][0-9]")),
)

# In a model with one of these in its name, llama.cpp drops the spaces after most control tokens.
STRIPPING_NAMES = ("phi-3", "phi3")
NEVER_STRIPPED = ("<unk>", "<s>", "<|endoftext|>")


def strips_after_control(model_name: str, token: str) -> bool:
    named = any(part in model_name.lower() for part in STRIPPING_NAMES)
    return named and token not in NEVER_STRIPPED
