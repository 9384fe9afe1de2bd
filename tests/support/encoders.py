"""A tiny BERT folder, and labelled texts that it can learn."""

import random

TOPICS = {
    "boat": ["oar", "keel", "sail", "ferry"],
    "water": ["tide", "river", "wave", "lake"],
    "=sky": ["cloud", "star", "moon", "wind"],
}
FILLERS = ["the", "a", "old", "is", "near"]


def labelled(count, seed=0):
    rng, rows = random.Random(seed), []
    for number in range(count):
        label = list(TOPICS)[number % len(TOPICS)]
        words = rng.choices(FILLERS, k=rng.randint(1, 6)) + rng.choices(TOPICS[label], k=2)
        rng.shuffle(words)
        rows.append({"text": " ".join(words).capitalize(), "label": label})
    return rows


_TEXTS = [row["text"] for row in labelled(21)]
TASK_ROWS = {
    "classify": labelled(21),
    "embed": [{"anchor": a, "positive": b} for a, b in zip(_TEXTS, _TEXTS[::-1])],
    "dpo": [{"prompt": text, "chosen": " Yes", "rejected": " No"} for text in _TEXTS],
}


def make_bert(folder, labels=None):
    """With `labels`, it has a classifier already."""
    import torch
    import transformers

    special = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
    words = special + FILLERS + [word for topic in TOPICS.values() for word in topic]
    words += [f"unused{number}" for number in range(20)]
    config = transformers.BertConfig(
        vocab_size=len(words),
        hidden_size=32,
        intermediate_size=64,
        num_hidden_layers=2,
        num_attention_heads=4,
        max_position_embeddings=64,
        initializer_range=0.2,
        **({"id2label": dict(enumerate(labels))} if labels else {}),
    )
    transformers.logging.disable_progress_bar()
    torch.manual_seed(0)
    kind = transformers.BertForSequenceClassification if labels else transformers.BertModel
    kind(config).save_pretrained(folder)
    transformers.BertTokenizer({word: i for i, word in enumerate(words)}).save_pretrained(folder)
    return folder
