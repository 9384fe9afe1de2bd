"""A lookup table that pools its rows."""

from __future__ import annotations

from typing import Any

from wherry._tensor import Tensor
from wherry.nn import functional as F
from wherry.nn.modules._layer import DType
from wherry.nn.modules.linear import Table


class EmbeddingBag(Table):
    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        mode: str = "mean",
        sparse: bool = False,
        _weight: Tensor | None = None,
        include_last_offset: bool = False,
        padding_idx: int | None = None,
        device: Any = None,
        dtype: DType = None,
        _freeze: bool = False,
    ) -> None:
        table = (num_embeddings, embedding_dim, padding_idx, max_norm, norm_type)
        super().__init__(*table, scale_grad_by_freq, sparse, _weight, _freeze, device, dtype)
        self.mode, self.include_last_offset = mode, include_last_offset

    def forward(
        self, input: Tensor, offsets: Tensor | None = None, per_sample_weights: Tensor | None = None
    ) -> Tensor:
        return F.embedding_bag(
            *(input, self.weight, offsets, self.max_norm, self.norm_type),
            mode=self.mode,
            per_sample_weights=per_sample_weights,
            include_last_offset=self.include_last_offset,
            padding_idx=self.padding_idx,
        )
