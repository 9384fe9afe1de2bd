"""Every run that run.py knows, named GROUP/FRAMEWORK/MODE, and the targets set for them."""

import dataclasses

SCRATCH = "{scratch}"
AVX2 = {
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "WHERRY_MAX_CPU_ISA": "AVX2",
    "ATEN_CPU_CAPABILITY": "avx2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
}
SCALE_BASE = {"layers": 2, "width": 256, "heads": 4, "vocab": 2048, "length": 256, "batch": 4}


@dataclasses.dataclass(frozen=True)
class Run:
    script: str
    arguments: list[str]
    env: dict[str, str]


RUNS: dict[str, Run] = {}


def add(name, arguments, env=None):
    group, framework, _ = name.split("/")
    script = "measure"
    if group.startswith("finetune"):
        script = "measure_finetune"
    elif framework in ("jax", "paddle"):
        script = f"measure_{framework}"
    RUNS[name] = Run(script, arguments.split(), {"FRAMEWORK": framework, **(env or {})})


def scaled(factor):
    """The size of a small GPT-2, with one of its measures ten times as large."""
    return {name: value * (10 if name == factor else 1) for name, value in SCALE_BASE.items()}


def gpt2_flops(layers, width, heads, vocab, length, batch):
    """Of the matrix products in a step, with the masked half of attention left out."""
    return 6 * batch * length * (layers * (12 * width**2 + length * width) + vocab * width)


for workload, budgets, offloaded in [
    ("gpt2", ["2560MiB", "2GiB"], ["1GiB", "400MiB", "200MiB"]),
    ("resnet18", ["1GiB", "700MiB"], []),
    ("mlp", [], []),
]:
    for mode in ("eager", "static"):
        add(f"{workload}/wherry/{mode}", f"{workload} {mode}")
    for budget in budgets:
        add(f"{workload}/wherry/{budget}", f"{workload} static --memory {budget}")
    for budget in offloaded:
        flags = f"--memory {budget} --offload {SCRATCH}"
        add(f"{workload}/wherry/{budget}-offload", f"{workload} static {flags}")
    for mode in ["eager", "compile"] + ["checkpoint", "tuned"] * (workload != "mlp"):
        add(f"{workload}/torch/{mode}", f"{workload} {mode}")
    for mode in ("eager", "onednn", "static"):
        add(f"{workload}/paddle/{mode}", f"{workload} {mode}")
    add(f"{workload}/jax/jit", f"{workload} jit")

add("gpt2/wherry/1350MiB-adamw8bit", "gpt2 static --memory 1350MiB --adamw8bit")
add("gpt2/wherry/static-int16", "gpt2 static --precision high")
add("bf16/wherry/static", "gpt2 static --bf16")
add("bf16/torch/eager", "gpt2 eager --bf16")
add("avx2/wherry/static", "gpt2 static", AVX2)
add("avx2/torch/eager", "gpt2 eager", AVX2)

for group, flags in [("finetune", ""), ("finetune-lora", "--lora 8")]:
    add(f"{group}/wherry/default", f"wherry {flags}")
    # Just under a third of what transformers takes.
    add(f"{group}/wherry/3328MiB", f"wherry {flags} --memory 3328MiB")
    add(f"{group}/transformers/eager", f"transformers {flags}")

add("finetune-small/wherry/600MiB", "wherry --lora 8 --batch 4 --memory 600MiB")
add("finetune-small/transformers/eager", "transformers --lora 8 --batch 4")

for factor in ("base", "batch", "layers", "length"):
    flags = " ".join(f"--{name} {value}" for name, value in scaled(factor).items())
    add(f"scale/wherry/{factor}", f"gpt2 static {flags}")


@dataclasses.dataclass(frozen=True)
class Target:
    """`run`'s `key` is at most `limit`, or `limit` times the lowest among the runs `against`."""

    run: str
    key: str
    limit: float
    against: str | None = None


BEST_PEER = "[!w]*/*"
TARGETS = [
    Target("gpt2/wherry/eager", "peak_mib", 5500),
    Target("gpt2/wherry/eager", "step_s", 1.0, "gpt2/torch/eager"),
    Target("gpt2/wherry/static", "peak_mib", 3700),
    Target("gpt2/wherry/static", "step_s", 1.0, "gpt2/wherry/eager"),
    Target("gpt2/wherry/static", "step_s", 0.8, f"gpt2/{BEST_PEER}"),
    Target("gpt2/wherry/static-int16", "step_s", 1 / 1.3, "gpt2/wherry/static"),
    Target("gpt2/wherry/2GiB", "peak_mib", 2048),
    Target("gpt2/wherry/2GiB", "step_s", 0.95, "gpt2/torch/eager"),
    Target("gpt2/wherry/2GiB", "step_s", 1.25, "gpt2/wherry/static"),
    Target("gpt2/wherry/400MiB-offload", "peak_mib", 400),
    Target("gpt2/wherry/400MiB-offload", "step_s", 1.2, "gpt2/torch/eager"),
    Target("gpt2/wherry/400MiB-offload", "step_s", 1.6, "gpt2/wherry/static"),
    Target("gpt2/wherry/200MiB-offload", "peak_mib", 200),
    Target("gpt2/wherry/200MiB-offload", "step_s", 1.6, "gpt2/wherry/static"),
    Target("gpt2/wherry/1350MiB-adamw8bit", "peak_mib", 1350),
    Target("resnet18/wherry/eager", "peak_mib", 1600),
    Target("resnet18/wherry/eager", "step_s", 1.0, "resnet18/torch/eager"),
    Target("resnet18/wherry/static", "step_s", 0.8, f"resnet18/{BEST_PEER}"),
    Target("resnet18/wherry/700MiB", "peak_mib", 700),
    Target("resnet18/wherry/700MiB", "step_s", 1.0, "resnet18/torch/eager"),
    Target("mlp/wherry/eager", "step_s", 0.33, "mlp/torch/eager"),
    Target("bf16/wherry/static", "step_s", 0.65, "gpt2/wherry/static"),
    Target("bf16/wherry/static", "step_s", 1.0, "bf16/torch/eager"),
    Target("avx2/wherry/static", "step_s", 1.0, "avx2/torch/eager"),
    Target("finetune-small/wherry/600MiB", "peak_mib", 600),
    Target("finetune-small/wherry/600MiB", "step_s", 1.0, "finetune-small/transformers/eager"),
    *(
        Target(f"{group}/wherry/3328MiB", key, limit, f"{group}/transformers/eager")
        for group in ("finetune", "finetune-lora")
        for key, limit in [("step_s", 0.7), ("peak_mib", 1 / 3)]
    ),
]
