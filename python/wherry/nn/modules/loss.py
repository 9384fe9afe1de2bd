"""Losses as layers."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, ClassVar

from wherry._tensor import Tensor
from wherry.nn import functional as F
from wherry.nn.functional.loss import takes_size_average
from wherry.nn.modules.module import Module


class _Loss(Module):
    """Calls `_function` with its settings, which stay attributes that users may change."""

    _function: ClassVar[Callable[..., Tensor]]
    _settings: tuple[str, ...] = ()

    @takes_size_average
    def __init__(self, *, reduction: str = "mean") -> None:
        super().__init__()
        self._store(reduction=reduction)

    def _store(self, **settings: Any) -> None:
        self._settings += tuple(settings)
        for name, value in settings.items():
            if name.endswith("weight"):
                self.register_buffer(name, value)
            else:
                setattr(self, name, value)

    def forward(self, *tensors: Tensor, **named: Tensor) -> Tensor:
        settings = {name: getattr(self, name) for name in self._settings}
        return type(self)._function(*tensors, **named, **settings)


class MSELoss(_Loss):
    _function = F.mse_loss


class L1Loss(_Loss):
    _function = F.l1_loss


class SoftMarginLoss(_Loss):
    _function = F.soft_margin_loss


class SmoothL1Loss(_Loss):
    _function = F.smooth_l1_loss

    @takes_size_average
    def __init__(self, *, reduction: str = "mean", beta: float = 1.0) -> None:
        super().__init__(reduction=reduction)
        self._store(beta=beta)


class HuberLoss(_Loss):
    _function = F.huber_loss

    def __init__(self, reduction: str = "mean", delta: float = 1.0) -> None:
        super().__init__(reduction=reduction)
        self._store(delta=delta)


class CrossEntropyLoss(_Loss):
    _function = F.cross_entropy

    @takes_size_average
    def __init__(
        self,
        weight: Tensor | None = None,
        *,
        ignore_index: int = -100,
        reduction: str = "mean",
        label_smoothing: float = 0.0,
    ) -> None:
        super().__init__(reduction=reduction)
        self._store(weight=weight, ignore_index=ignore_index, label_smoothing=label_smoothing)


class NLLLoss(_Loss):
    _function = F.nll_loss

    @takes_size_average
    def __init__(
        self, weight: Tensor | None = None, *, ignore_index: int = -100, reduction: str = "mean"
    ) -> None:
        super().__init__(reduction=reduction)
        self._store(weight=weight, ignore_index=ignore_index)


class BCELoss(_Loss):
    _function = F.binary_cross_entropy

    @takes_size_average
    def __init__(self, weight: Tensor | None = None, *, reduction: str = "mean") -> None:
        super().__init__(reduction=reduction)
        self._store(weight=weight)


class BCEWithLogitsLoss(_Loss):
    _function = F.binary_cross_entropy_with_logits

    @takes_size_average
    def __init__(
        self,
        weight: Tensor | None = None,
        *,
        reduction: str = "mean",
        pos_weight: Tensor | None = None,
    ) -> None:
        super().__init__(reduction=reduction)
        self._store(weight=weight, pos_weight=pos_weight)


class KLDivLoss(_Loss):
    _function = F.kl_div

    @takes_size_average
    def __init__(self, *, reduction: str = "mean", log_target: bool = False) -> None:
        super().__init__(reduction=reduction)
        self._store(log_target=log_target)


class PoissonNLLLoss(_Loss):
    _function = F.poisson_nll_loss

    def __init__(
        self,
        log_input: bool = True,
        full: bool = False,
        *,
        eps: float = 1e-8,
        reduction: str = "mean",
    ) -> None:
        super().__init__(reduction=reduction)
        self._store(log_input=log_input, full=full, eps=eps)


class _MarginLoss(_Loss):
    def __init__(self, margin: float = 0.0, *, reduction: str = "mean") -> None:
        super().__init__(reduction=reduction)
        self._store(margin=margin)


class MarginRankingLoss(_MarginLoss):
    _function = F.margin_ranking_loss


class CosineEmbeddingLoss(_MarginLoss):
    _function = F.cosine_embedding_loss


class HingeEmbeddingLoss(_MarginLoss):
    _function = F.hinge_embedding_loss

    def __init__(self, margin: float = 1.0, *, reduction: str = "mean") -> None:
        super().__init__(margin, reduction=reduction)


class TripletMarginLoss(_MarginLoss):
    _function = F.triplet_margin_loss

    def __init__(
        self,
        margin: float = 1.0,
        p: float = 2.0,
        eps: float = 1e-6,
        swap: bool = False,
        *,
        reduction: str = "mean",
    ) -> None:
        super().__init__(margin, reduction=reduction)
        self._store(p=p, eps=eps, swap=swap)


class CTCLoss(_Loss):
    _function = F.ctc_loss

    def __init__(
        self, blank: int = 0, reduction: str = "mean", zero_infinity: bool = False
    ) -> None:
        super().__init__(reduction=reduction)
        self._store(blank=blank, zero_infinity=zero_infinity)


class GaussianNLLLoss(_Loss):
    _function = F.gaussian_nll_loss

    def __init__(self, *, full: bool = False, eps: float = 1e-6, reduction: str = "mean") -> None:
        super().__init__(reduction=reduction)
        self._store(full=full, eps=eps)


class MultiLabelSoftMarginLoss(_Loss):
    _function = F.multilabel_soft_margin_loss

    def __init__(self, weight: Tensor | None = None, *, reduction: str = "mean") -> None:
        super().__init__(reduction=reduction)
        self._store(weight=weight)


class MultiLabelMarginLoss(_Loss):
    _function = F.multilabel_margin_loss


class MultiMarginLoss(_Loss):
    _function = F.multi_margin_loss

    def __init__(
        self,
        p: int = 1,
        margin: float = 1.0,
        weight: Tensor | None = None,
        *,
        reduction: str = "mean",
    ) -> None:
        super().__init__(reduction=reduction)
        self._store(p=p, margin=margin, weight=weight)


class TripletMarginWithDistanceLoss(_MarginLoss):
    _function = F.triplet_margin_with_distance_loss

    def __init__(
        self,
        *,
        distance_function: Callable[[Tensor, Tensor], Tensor] | None = None,
        margin: float = 1.0,
        swap: bool = False,
        reduction: str = "mean",
    ) -> None:
        super().__init__(margin, reduction=reduction)
        self._store(distance_function=distance_function, swap=swap)
