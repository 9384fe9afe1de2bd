import random

import numpy as np
import pytest
import torch
from mirror import compare

import wherry
from wherry import nn
from wherry.nn import functional as F

LAYERS = [
    ("nn.Conv1d(3, 5, 3, 2, 1)", "r(2, 3, 11)"),
    ("nn.Conv1d(4, 4, 4, padding='same', dilation=3, groups=2)", "r(4, 11)"),
    ("nn.Conv2d(3, 16, 7, 2, 3, bias=False)", "r(2, 3, 19, 22)"),
    ("nn.Conv2d(24, 48, 3, 2, 1, groups=24)", "r(2, 24, 9, 8)"),
    ("nn.Conv2d(17, 33, 1, 2)", "r(3, 17, 6, 7)"),
    ("nn.Conv2d(5, 7, (3, 2), (1, 2), (2, 0), (2, 1))", "last(r(2, 5, 7, 9))"),
    ("nn.Conv2d(2, 3, 3, padding=4)", "r(2, 2, 9, 9)[:, :, ::2].transpose(2, 3)"),
    ("nn.Conv2d(2, 3, 3, padding=1, padding_mode='reflect')", "r(2, 2, 5, 5)"),
    ("nn.Conv2d(2, 3, 2, padding='same', padding_mode='circular')", "r(2, 5, 5)"),
    ("nn.Conv2d(2, 3, 3)", "r(0, 2, 5, 5)"),
    ("nn.Conv2d(4, 4, 3).to(memory_format=T.channels_last)", "last(r(2, 4, 5, 5))"),
    ("nn.Conv3d(4, 6, (2, 3, 1), (1, 2, 1), 1, groups=2)", "r(2, 4, 4, 7, 5)"),
    ("nn.Conv3d(3, 4, 3, padding=1)", "last(r(1, 3, 4, 5, 6))"),
    ("nn.ConvTranspose1d(3, 5, 4, 2, 1)", "r(2, 3, 6)"),
    ("nn.ConvTranspose1d(3, 2, 2, 1, 0, 2, dilation=3)", "r(3, 6)"),
    ("nn.ConvTranspose2d(4, 6, 3, 2, 1, 1, groups=2)", "r(2, 4, 5, 4)"),
    ("nn.ConvTranspose2d(2, 3, 2, 3)", "r(2, 2, 3, 3), output_size=(9, 10)"),
    ("nn.ConvTranspose3d(2, 3, 2, 2, bias=False)", "r(1, 2, 3, 2, 4)"),
]
# Several chunks of which the last overlaps; 1 x 1 kernels as products, by image and shared; then
# Winograd's method, with a thread's own chunks,
# shared ones, rows cut into patches, channels last, and every padding.
LARGE = [
    ("nn.Conv2d(3, 8, 3, 2)", "r(7, 3, 180, 181)"),
    ("nn.Conv2d(67, 45, 1)", "r(13, 67, 19, 23)"),
    ("nn.Conv1d(130, 70, 1, bias=False)", "r(2, 130, 301)"),
    ("nn.Conv2d(1, 1, 1)", "r(3, 1, 12, 12)"),
    ("nn.Conv3d(5, 1, 1)", "r(3, 5, 4, 6, 7)"),
    ("nn.Conv2d(32, 64, 3, padding=1)", "r(5, 32, 30, 37)"),
    ("nn.Conv2d(160, 128, 3, padding=1, bias=False)", "r(41, 160, 7, 7)"),
    ("nn.Conv2d(32, 32, 3)", "r(1, 32, 9, 263)"),
    ("nn.Conv2d(64, 32, 3, padding=(2, 0))", "last(r(3, 64, 17, 22))"),
    ("nn.Conv2d(32, 32, 3, padding=7)", "r(2, 32, 9, 9)"),
    ("nn.ConvTranspose2d(32, 64, 3, padding=1)", "r(3, 32, 16, 16)"),
]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("layer", "arguments"), LAYERS)
@pytest.mark.filterwarnings("ignore:Using padding='same'")
def test_matches_pytorch(layer, arguments, dtype):
    ours, theirs = compare(layer, arguments, dtype=dtype)
    assert ours.is_contiguous() == theirs.is_contiguous()


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize(("layer", "arguments"), LARGE)
def test_large_convolutions_match_pytorch(layer, arguments, threads):
    before = wherry.get_num_threads()
    wherry.set_num_threads(threads)
    try:
        ours, theirs = compare(layer, arguments, tolerance=3e-5)
    finally:
        wherry.set_num_threads(before)
    assert ours.stride() == theirs.stride()


@pytest.mark.parametrize("seed", range(40))
def test_random_geometry(seed):
    pick = random.Random(seed).choice
    axes, groups = pick([1, 2, 2, 3]), pick([1, 1, 2, 16])
    kernel, stride, padding, dilation = (
        [pick(values) for _ in range(axes)] for values in ([1, 2, 3], [1, 2, 3], [0, 1, 3], [1, 2])
    )
    size = [d * (k - 1) + pick([1, 2, 6]) for k, d in zip(kernel, dilation)]
    inputs, outputs = (groups * pick([1, 3, 16 if groups < 16 else 1]) for _ in range(2))
    layer = (
        f"nn.Conv{axes}d({inputs}, {outputs}, {kernel}, {stride}, {padding}, {dilation}, {groups})"
    )
    compare(layer, f"r({pick([1, 3])}, {inputs}, *{size})")


def test_narrower_instruction_sets_agree(run_python):
    code = """
        import wherry
        x, w = wherry.randn(3, 32, 18, 21), wherry.randn(64, 32, 3, 3)
        results = []
        for a, b in [(x.clone(), w.clone()), (x.double(), w.double())]:
            y = wherry.nn.functional.conv2d(a.requires_grad_(), b.requires_grad_(), padding=1)
            y = wherry.nn.functional.batch_norm(y, None, None, training=True)
            results.append([y, *wherry.autograd.grad(y.sin().sum(), [a, b])])
        print(max(((a - b).abs().max() / b.abs().max()).item() for a, b in zip(*results)))
    """
    for isa in ("AVX2", "PORTABLE"):
        env = {"WHERRY_MAX_CPU_ISA": isa, "ONEDNN_MAX_CPU_ISA": "AVX2"}
        assert float(run_python(code, env=env)) < 2e-5


def test_frozen_convolution_does_not_keep_its_input():
    layer = nn.Conv2d(64, 1, 3, stride=8).requires_grad_(False)
    x = wherry.ones(2, 64, 64, 64, requires_grad=True)
    before = wherry.memory.allocated()
    loss = layer(x + 1).sum()
    assert wherry.memory.allocated() - before < x.nbytes / 100
    loss.backward()
    assert x.grad[0, :, :3, :3].equal(layer.weight[0])


def test_scratch_does_not_grow_with_the_batch():
    def scratch(batch, stride):
        x, weight = wherry.zeros(batch, 64, 56, 56), wherry.zeros(64, 64, 3, 3)
        return wherry._C.infer_op("convolution", x, weight, None, stride, [1, 1], [1, 1], 1)[1]

    for stride in ([1, 1], [2, 2]):
        assert scratch(4096, stride) <= 1.5 * scratch(256, stride)


def test_a_budget_counts_the_code_generated_for_many_shapes(run_python):
    code = """
        import wherry
        from wherry import nn
        model = nn.Sequential(*(nn.Conv2d(c, c + 1, 3, padding=1) for c in range(17, 77)))
        x = wherry.randn(2, 17, 28, 28)
        step = lambda: model(x).sum().backward()
        try:
            wherry.to_static(step, memory=1 << 20).plan()
        except wherry.BudgetError as error:
            wherry.to_static(step, memory=error.minimum_bytes)()
            print(wherry.memory.resident_peak() / error.minimum_bytes)
    """
    assert float(run_python(code)) <= 1


def test_half_precision_is_computed_in_float32():
    layer, x = nn.Conv2d(3, 4, 3).bfloat16(), wherry.randn(2, 3, 5, 5).bfloat16()
    expected = F.conv2d(x.float(), layer.weight.float(), layer.bias.float()).bfloat16()
    assert layer(x).equal(expected)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("F.conv2d(z(1, 3, 5, 5), z(4, 2, 3, 3))", "takes 2 channels"),
        ("F.conv2d(z(1, 3, 2, 5), z(4, 3, 3, 3))", "kernel spans 3"),
        ("F.conv2d(z(1, 4, 5, 5), z(3, 2, 3, 3), groups=2)", "2 groups"),
        ("F.conv2d(z(1, 3, 5, 5), z(4, 3, 3, 3), z(3))", "bias"),
        ("F.conv2d(z(1, 3, 5, 5), z(4, 3, 3, 3), stride=0)", "stride"),
        ("F.conv2d(z(1, 3, 5, 5), z(4, 3, 3, 3), padding=-1)", "padding"),
        ("F.conv2d(z(1, 3, 5, 5), z(4, 3, 3, 3), groups=0)", "groups"),
        ("F.conv2d(z(5, 5), z(4, 3, 3, 3))", "4D"),
        ("F.conv2d(z(1, 3, 5, 5).double(), z(4, 3, 3, 3))", "dtype"),
        ("F.conv2d(z(1, 3, 5, 5).bfloat16(), z(4, 3, 3, 3))", "dtype"),
        ("F.conv_transpose2d(z(1, 3, 5, 5), z(4, 3, 3, 3))", "takes 4 channels"),
        ("F.conv_transpose2d(z(1, 3, 5, 5), z(3, 3, 3, 3), output_padding=1)", "output_padding"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(RuntimeError):
        eval(call, {"F": torch.nn.functional, "z": torch.zeros})
    with pytest.raises(RuntimeError, match=message):
        eval(call, {"F": F, "z": wherry.zeros})
