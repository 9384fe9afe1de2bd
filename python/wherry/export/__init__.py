"""Models in the form that llama.cpp and Ollama run."""

import importlib.util

if importlib.util.find_spec("gguf") is None:
    raise ImportError("writing GGUF needs wherry's `gguf` extra: pip install gguf")

from wherry.export.writer import Exported, export, export_gguf

__all__ = ["Exported", "export", "export_gguf"]
