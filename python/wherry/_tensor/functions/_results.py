"""Results with named parts, exported as `wherry.return_types`."""

from __future__ import annotations

from typing import NamedTuple

from wherry._tensor.tensor import Tensor


class Found(NamedTuple):
    values: Tensor
    indices: Tensor


class aminmax(NamedTuple):
    min: Tensor
    max: Tensor


class slogdet(NamedTuple):
    sign: Tensor
    logabsdet: Tensor


class qr(NamedTuple):
    Q: Tensor
    R: Tensor


max = min = sort = topk = kthvalue = median = nanmedian = mode = cummax = cummin = Found
