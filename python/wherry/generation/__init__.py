"""Text from a language model, a token at a time."""

from wherry.generation.loop import Generation, generate

__all__ = ["Generation", "generate"]
