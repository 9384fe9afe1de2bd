"""Import paths that have no file of their own, and the module that answers to each."""

import importlib
from collections.abc import Callable
from types import ModuleType

ALIASES = {
    # PyTorch's paths.
    "accelerator": "backends.absent",
    "backends.mps": "backends.absent",
    "compiler": "jit.scripting",
    "distributions.beta": "distributions.gamma",
    "distributions.dirichlet": "distributions.gamma",
    "distributions.exponential": "distributions.quantile",
    "distributions.gumbel": "distributions.quantile",
    "distributions.laplace": "distributions.quantile",
    "distributions.log_normal": "distributions.transforms",
    "distributions.one_hot_categorical": "distributions.categorical",
    "distributions.transformed_distribution": "distributions.transforms",
    "distributions.utils": "distributions.distribution",
    "mps": "backends.absent",
    "mtia": "backends.absent",
    "nn.modules.dropout": "nn.modules.activation",
    "nn.modules.instancenorm": "nn.modules.batchnorm",
    "nn.modules.sparse": "nn",
    "nn.modules.upsampling": "nn.modules.resize",
    "nn.parallel": "distributed.parallel",
    "optim.rmsprop": "optim.adaptive",
    "version": "backends.version",
    "xpu": "backends.absent",
    # Paths of release 0.1.
    "_types": "_tensor._types",
    "checkpoint.files": "_io.files",
    "checkpoint.tensor_file": "_io.tensor_file",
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


def submodules(package: str) -> Callable[[str], ModuleType]:
    """A package's `__getattr__`, which imports a module of it when that is first named."""

    def find(name: str) -> ModuleType:
        try:
            return importlib.import_module(f"{package}.{name}")
        except ModuleNotFoundError as error:
            if error.name != f"{package}.{name}":
                raise
        raise AttributeError(f"module {package!r} has no attribute {name!r}")

    return find
