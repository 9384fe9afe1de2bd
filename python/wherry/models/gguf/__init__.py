"""Reads a GGUF file as a model."""
