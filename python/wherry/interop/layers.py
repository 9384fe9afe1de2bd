"""ATen's ops for layers and losses, in terms of `nn.functional`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from wherry import _ops
from wherry._tensor import Tensor
from wherry.nn import functional as F

Function = Callable[..., Any]

_REDUCTIONS = ("none", "mean", "sum")
_SAME = """
    alpha_dropout bilinear celu cosine_similarity gelu glu hardshrink hardsigmoid hardswish hardtanh
    leaky_relu linear mish one_hot pad pairwise_distance pixel_shuffle pixel_unshuffle prelu relu6
    rms_norm scaled_dot_product_attention selu silu softplus softshrink threshold
"""
_WITH_IN_PLACE = "celu hardsigmoid hardswish hardtanh leaky_relu mish relu6 selu silu threshold"

# ATen's arguments after the input and the target, which are all keywords of ours.
_LOSSES = {
    "cross_entropy_loss": ("cross_entropy", "weight reduction ignore_index label_smoothing"),
    "nll_loss_nd": ("nll_loss", "weight reduction ignore_index"),
    "nll_loss": ("nll_loss", "weight reduction ignore_index"),
    "mse_loss": ("mse_loss", "reduction"),
    "l1_loss": ("l1_loss", "reduction"),
    "smooth_l1_loss": ("smooth_l1_loss", "reduction beta"),
    "huber_loss": ("huber_loss", "reduction delta"),
    "soft_margin_loss": ("soft_margin_loss", "reduction"),
    "kl_div": ("kl_div", "reduction"),
    "binary_cross_entropy": ("binary_cross_entropy", "weight reduction"),
    "binary_cross_entropy_with_logits": (
        "binary_cross_entropy_with_logits",
        "weight pos_weight reduction",
    ),
    "poisson_nll_loss": ("poisson_nll_loss", "log_input full eps reduction"),
    "hinge_embedding_loss": ("hinge_embedding_loss", "margin reduction"),
    "margin_ranking_loss": ("margin_ranking_loss", "target margin reduction"),
    "cosine_embedding_loss": ("cosine_embedding_loss", "target margin reduction"),
    "triplet_margin_loss": ("triplet_margin_loss", "negative margin p eps swap reduction"),
}


def _loss(name: str, order: str) -> Function:
    def loss(first: Tensor, second: Tensor, *args: Any, **kwargs: Any) -> Any:
        kwargs.update(zip(order.split(), args))
        kwargs["reduction"] = _REDUCTIONS[kwargs.get("reduction", 1)]
        return getattr(F, name)(first, second, **kwargs)

    return loss


def _in_place(name: str) -> Function:
    return lambda *args: getattr(F, name)(*args, inplace=True)


def _pool(name: str, **fixed: bool) -> Function:
    def pool(x: Tensor, kernel: Sequence[int], stride: Sequence[int] = (), *args: Any) -> Any:
        return getattr(F, name)(x, kernel, stride or None, *args, **fixed)

    return pool


def _adaptive_max_pool(name: str) -> Function:
    return lambda x, size: getattr(F, name)(x, size, return_indices=True)


def _nearest(mode: str) -> Function:
    return lambda x, size, scales: F.interpolate(x, size, scales, mode)


def _smooth(mode: str) -> Function:
    return lambda x, size, corners, scales: F.interpolate(x, size, scales, mode, corners)


def _channel_norm(function: Function) -> Function:
    return lambda x, weight, bias, mean, variance, training, momentum, eps, cudnn: function(
        x, mean, variance, weight, bias, training, momentum, eps
    )


def _group_or_layer_norm(function: Function) -> Function:
    return lambda x, parts, weight=None, bias=None, eps=1e-5, cudnn=True: function(
        x, parts, weight, bias, eps
    )


def _embedding(
    weight: Tensor, ids: Tensor, padding: int = -1, scale: bool = False, sparse: bool = False
) -> Tensor:
    return F.embedding(ids, weight, None if padding < 0 else padding, None, 2.0, scale, sparse)


def _feature_dropout(x: Tensor, p: float, train: bool) -> Tensor:
    return x * F.dropout(x.new_ones(x.shape[:2] + (1,) * (x.ndim - 2)), p) if train else x


def _weight_norm(v: Tensor, g: Tensor, dim: int = 0) -> Tensor:
    return v * (g / _ops.vector_norm(v, [i for i in range(v.ndim) if i != dim], 2.0, True))


def _spatial(axes: int) -> dict[str, Function]:
    d = f"{axes}d"
    smooth = ("linear", "bilinear", "trilinear")[axes - 1]
    return {
        **{n + d: getattr(F, n + d) for n in ("conv", "conv_transpose", "adaptive_avg_pool")},
        f"max_pool{d}": _pool(f"max_pool{d}"),
        f"max_pool{d}_with_indices": _pool(f"max_pool{d}", return_indices=True),
        f"avg_pool{d}": _pool(f"avg_pool{d}"),
        f"adaptive_max_pool{d}": _adaptive_max_pool(f"adaptive_max_pool{d}"),
        f"upsample_nearest{d}.vec": _nearest("nearest"),
        f"_upsample_nearest_exact{d}.vec": _nearest("nearest-exact"),
        f"upsample_{smooth}{d}.vec": _smooth(smooth),
    }


def adapted() -> dict[str, Function]:
    return {
        **{name: getattr(F, name) for name in _SAME.split()},
        **{f"{name}_": _in_place(name) for name in _WITH_IN_PLACE.split()},
        **{name: _loss(*ours) for name, ours in _LOSSES.items()},
        **_spatial(1),
        **_spatial(2),
        **_spatial(3),
        "upsample_bicubic2d.vec": _smooth("bicubic"),
        "im2col": F.unfold,
        "col2im": F.fold,
        "elu": _ops.elu,
        "elu_": _ops.elu_,
        "log_sigmoid": F.logsigmoid,
        "dropout": F.dropout,
        "dropout_": _in_place("dropout"),
        "feature_dropout": _feature_dropout,
        "feature_dropout_": lambda x, p, train: x.copy_(_feature_dropout(x.clone(), p, train)),
        "embedding": _embedding,
        "batch_norm": _channel_norm(F.batch_norm),
        "instance_norm": _channel_norm(F.instance_norm),
        "layer_norm": _group_or_layer_norm(F.layer_norm),
        "group_norm": _group_or_layer_norm(F.group_norm),
        "_weight_norm": _weight_norm,
    }
