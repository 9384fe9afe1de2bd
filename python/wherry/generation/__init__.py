"""Text from a language model: one answer as it comes, or many at once."""

from wherry.generation.answering import Answer, Answerer
from wherry.generation.loop import Generation, generate
from wherry.generation.opening import open_answerer

__all__ = ["Answer", "Answerer", "Generation", "generate", "open_answerer"]
