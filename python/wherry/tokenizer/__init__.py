"""A model's tokenizer and chat template, giving the tokens that transformers gives."""

from wherry.models.folder import TOKENIZER_FILES

from .tokenizer import Tokenizer

__all__ = ["TOKENIZER_FILES", "Tokenizer"]
