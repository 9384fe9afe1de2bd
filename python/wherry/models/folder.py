"""The small files of a model folder."""

import atexit
import os
import shutil
import tempfile
from pathlib import Path

TOKENIZER_FILES = (
    "tokenizer.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "added_tokens.json",
    "vocab.json",
    "vocab.txt",
    "merges.txt",
    "tokenizer.model",
    "chat_template.jinja",
    "chat_template.json",
    "generation_config.json",
)
# A multimodal model's inputs are prepared by these.
PROCESSOR_FILES = (
    "preprocessor_config.json",
    "processor_config.json",
    "video_preprocessor_config.json",
)
# sentence-transformers keeps its pooling in these.
SENTENCE_FILES = (
    "modules.json",
    "1_Pooling/config.json",
    "sentence_bert_config.json",
    "config_sentence_transformers.json",
)
SMALL_FILES = (*TOKENIZER_FILES, *PROCESSOR_FILES, *SENTENCE_FILES)


def _remove(folder: Path, owner: int) -> None:
    if os.getpid() == owner:
        shutil.rmtree(folder, ignore_errors=True)


def temporary_folder(purpose: str) -> Path:
    """An empty folder that lasts as long as this process."""
    folder = Path(tempfile.mkdtemp(prefix=f"wherry-{purpose}-"))
    atexit.register(_remove, folder, os.getpid())
    return folder
