"""Gradient penalties and meta-learning differentiate the layers' gradients."""

import numpy as np
import pytest
from mirror import compare

IMAGES = "r(2, 4, 5, 6), r(4), r(4)"
CASES = [
    ("F.layer_norm(x, [4], w, b)", "r(2, 3, 4), r(4), r(4)"),
    ("F.rms_norm(x, [4], w, 0.1) + b", "r(3, 4), r(4), r(4)"),
    ("F.batch_norm(x, None, None, w, b, True)", IMAGES),
    ("F.batch_norm(x, None, None, None, None, True) * w + b", "r(5, 4), r(4), r(4)"),
    ("F.instance_norm(last(x), None, None, w, b)", IMAGES),
    ("F.group_norm(x, 2, w, b)", IMAGES),
    ("F.max_pool2d(x * w, (3, 2), (2, 1), (1, 0), (1, 2)) + b", "r(2, 5, 6), r(6), r(1)"),
    ("F.adaptive_max_pool1d(x * w, 2) + b", "r(2, 5), r(5), r(1)"),
    ("F.embedding(T.tensor([[0, 2, 2, 1]]), x * w, 1) + b", "r(3, 2), r(2), r(2)"),
    ("F.cross_entropy(x * w + b, T.tensor([0, 2, -100]))", "r(3, 4), r(4), r(4)"),
    (
        "F.cross_entropy(x * w + b, T.tensor([0, 2, 1]), T.arange(4.0).double(), ignore_index=1, "
        "reduction='none', label_smoothing=0.1)",
        "r(3, 4), r(4), r(4)",
    ),
]


@pytest.mark.parametrize("static", [False, True])
@pytest.mark.parametrize(("layer", "arguments"), CASES)
def test_a_gradient_has_pytorchs_gradient(layer, arguments, static):
    slopes = f"lambda x, w, b: T.autograd.grad(({layer}).sin().sum(), (x, w, b), create_graph=True)"
    compare(slopes, arguments, static=static, dtype=np.float64)
