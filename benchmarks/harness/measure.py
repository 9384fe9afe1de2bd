"""Trains one reference workload in this process and prints one line of JSON.

    FRAMEWORK=torch  python -m harness.measure gpt2 eager | compile | checkpoint | tuned
    FRAMEWORK=wherry python -m harness.measure gpt2 eager | static [--memory 2GiB] [--offload DIR]

peak_mib is the kernel's high-water mark for the whole process, imports included.
step_s is the median of the steps after the first; first_s holds tracing and compiling.
"tuned" is what a PyTorch expert does by hand: checkpointed blocks, a chunked loss, and a
fused optimizer run from gradient hooks.
"""

import contextlib
import functools

from harness import workloads
from models import reference
from models.reference import F, T

MODES = ["eager", "static", "compile", "checkpoint", "tuned"]


def make_model(args):
    if args.workload == "gpt2":
        return reference.GPT2(**workloads.gpt2_size(args))
    return reference.ResNet18() if args.workload == "resnet18" else reference.mlp()


def optimizer_for(args):
    if args.workload == "resnet18":
        return functools.partial(T.optim.SGD, lr=workloads.SGD_LR, momentum=workloads.SGD_MOMENTUM)
    kind = T.optim.AdamW8bit if args.adamw8bit else T.optim.AdamW
    return functools.partial(kind, lr=workloads.ADAMW_LR)


def plain_step(loss_of, optimizer, clip=None):
    def step(inputs, targets):
        optimizer.zero_grad()
        loss = loss_of(inputs, targets)
        loss.backward()
        if clip:
            T.nn.utils.clip_grad_norm_(optimizer.param_groups[0]["params"], clip)
        optimizer.step()
        return loss

    return step


def recomputed(function):
    from torch.utils.checkpoint import checkpoint

    return lambda *args: checkpoint(function, *args, use_reentrant=False)


def tuned_step(model, loss_of, make_optimizer):
    def update(parameter):
        optimizers[parameter].step()
        optimizers[parameter].zero_grad()

    def chunk_loss(features, targets):
        return F.cross_entropy(F.linear(features, model.wte.weight), targets, reduction="sum")

    def chunked_loss(inputs, targets):
        chunks = zip(model.features(inputs).flatten(0, 1).split(512), targets.split(512))
        return sum(recomputed(chunk_loss)(*chunk) for chunk in chunks) / len(targets)

    def step(inputs, targets):
        loss = (chunked_loss if isinstance(model, reference.GPT2) else loss_of)(inputs, targets)
        loss.backward()
        return loss

    optimizers = {p: make_optimizer([p], fused=True) for p in model.parameters()}
    for parameter in optimizers:
        parameter.register_post_accumulate_grad_hook(update)
    return step


def build_step(args, model):
    def loss_of(inputs, targets):
        return F.cross_entropy(model(inputs), targets)

    if args.bf16:
        loss_of = in_bfloat16(loss_of)
    make_optimizer = optimizer_for(args)
    if args.mode in ("checkpoint", "tuned"):
        for block in getattr(model, "blocks", []):
            block.forward = recomputed(block.forward)
    if args.mode == "tuned":
        return tuned_step(model, loss_of, make_optimizer)
    if args.mode == "compile":
        return plain_step(T.compile(loss_of), make_optimizer(model.parameters(), fused=True))
    return plain_step(loss_of, make_optimizer(model.parameters()), args.clip)


def in_bfloat16(function):
    def cast(*args):
        with T.autocast("cpu", dtype=T.bfloat16):
            return function(*args)

    return cast


def parse_arguments(argv=None):
    parser = workloads.make_parser(__doc__, MODES)
    parser.add_argument("--memory")
    parser.add_argument("--offload")
    parser.add_argument("--bf16", action="store_true", help="run the forward pass under autocast")
    parser.add_argument("--adamw8bit", action="store_true", help="keep AdamW's moments in 8 bits")
    parser.add_argument("--clip", type=float, help="the gradient's norm; not in compile or tuned")
    parser.add_argument("--precision", default="highest", help="of float32 matrix products")
    args = parser.parse_args(argv)
    if args.mode != "static" and (args.memory or args.offload):
        parser.error("--memory and --offload need the mode static")
    if args.adamw8bit and args.workload == "resnet18":
        parser.error("resnet18 trains with SGD")
    if args.bf16 and args.mode == "tuned":
        parser.error("--bf16 does not go with the mode tuned")
    return args


def main():
    args = parse_arguments()
    T.set_float32_matmul_precision(args.precision)
    with T.disk(args.offload) if args.offload else contextlib.nullcontext():
        model = make_model(args)
    step = build_step(args, reference.initialize(model))
    batch = [T.from_numpy(array) for array in workloads.make_batch(args)]
    if args.mode == "static":
        step = T.to_static(step, memory=args.memory, offload=args.offload)
    workloads.report(T, args, lambda: step(*batch).item())


if __name__ == "__main__":
    main()
