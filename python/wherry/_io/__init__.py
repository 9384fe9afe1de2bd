"""Files, for every caller: atomic writes, bounded JSON, and tensors in blocks."""
