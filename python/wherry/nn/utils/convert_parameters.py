"""Parameters as one vector."""

from __future__ import annotations

from collections.abc import Iterable

import wherry
from wherry._tensor import Tensor


def parameters_to_vector(parameters: Iterable[Tensor]) -> Tensor:
    return wherry.cat([parameter.reshape(-1) for parameter in parameters])


def vector_to_parameters(vec: Tensor, parameters: Iterable[Tensor]) -> None:
    parameters = list(parameters)
    pieces = vec.detach().split([parameter.numel() for parameter in parameters])
    for parameter, piece in zip(parameters, pieces):
        parameter.detach().copy_(piece.view(parameter.shape))
