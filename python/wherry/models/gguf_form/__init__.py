"""How a family appears in GGUF, the format of llama.cpp and Ollama. It is plain data."""
