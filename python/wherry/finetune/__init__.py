"""Fine-tuning from Python: `Job(model=..., data=..., out=...).run()`.

Importing this loads neither the engine nor NumPy, so that building the command line is quick.
"""

from wherry.finetune.events import Interrupted, Listener, Result, Step
from wherry.finetune.job import Job
from wherry.finetune.options import DataOptions
from wherry.finetune.scoring import evaluate, predict
from wherry.finetune.scoring.report import Evaluation

__all__ = [
    "DataOptions",
    "Evaluation",
    "Interrupted",
    "Job",
    "Listener",
    "Result",
    "Step",
    "evaluate",
    "predict",
]
