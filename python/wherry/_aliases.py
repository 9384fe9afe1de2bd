"""Import paths that have no file of their own, and the module that answers to each."""

ALIASES = {
    # PyTorch's paths.
    "accelerator": "backends.absent",
    "backends.mps": "backends.absent",
    "mps": "backends.absent",
    "mtia": "backends.absent",
    "xpu": "backends.absent",
    "nn.parallel": "distributed.parallel",
    # Paths of release 0.1.
    "_types": "_tensor._types",
    "checkpoint.tree": "_io.tree",
    "finetune.budget": "finetune.planning.budget",
    "finetune.curves": "finetune.output.curves",
    "finetune.data.json_values": "finetune.data.readers.json_values",
    "finetune.data.tables": "finetune.data.readers.tables",
    "finetune.identity": "finetune.training.identity",
    "finetune.peers": "finetune.training.ranks",
    "finetune.plot": "finetune.output.plot",
    "finetune.profiling": "finetune.training.profiling",
    "finetune.rank_trainer": "finetune.training.trainer",
    "finetune.ranks": "finetune.training.ranks",
    "finetune.recipe": "finetune.planning.recipe",
    "finetune.sample": "finetune.output.sample",
    "finetune.signals": "finetune.training.signals",
    "finetune.space": "finetune.planning.space",
    "finetune.speed": "finetune.planning.speed",
    "finetune.trainer": "finetune.training.trainer",
    "tokenizer.byte_level": "models.byte_level",
}
