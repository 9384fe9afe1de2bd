"""The input that recurrent layers and `nn.utils.rnn` share."""

from __future__ import annotations

from typing import Any, NamedTuple

from wherry._tensor import Tensor


class PackedSequence(NamedTuple):
    """Each time step's elements in turn, with the longest sequences first in every step."""

    data: Tensor
    batch_sizes: Tensor
    sorted_indices: Tensor | None = None
    unsorted_indices: Tensor | None = None

    def to(self, *args: Any, **kwargs: Any) -> PackedSequence:
        return self._replace(data=self.data.to(*args, **kwargs))
