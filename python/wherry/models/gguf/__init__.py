"""GGUF, the format of llama.cpp and Ollama: how a family appears in it, and reading it."""
