"""What every distribution shares: shapes, sampling and the checks of its arguments."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import wherry
from wherry import _C
from wherry._tensor import Size, Tensor, foreign
from wherry.autograd import no_grad

Shape = Sequence[int]


def broadcast_all(*values: Tensor | float) -> tuple[Tensor, ...]:
    """Tensors of one shape. Numbers take the dtype of the first tensor."""
    values = foreign.adopted(values)
    dtypes = (value.dtype for value in values if isinstance(value, Tensor))
    dtype = next(dtypes, wherry.get_default_dtype())
    tensors = (v if isinstance(v, Tensor) else wherry.tensor(v, dtype=dtype) for v in values)
    return tuple(wherry.broadcast_tensors(*tensors))


def the_one_given(probs: Tensor | float | None, logits: Tensor | float | None) -> Tensor:
    given = [value for value in (probs, logits) if value is not None]
    if len(given) != 1:
        raise ValueError("give probs or logits, and not both")
    return broadcast_all(*given)[0]


def inside_unit_interval(probs: Tensor) -> Tensor:
    """Probabilities whose logarithms, and those of their complements, are finite."""
    eps = wherry.finfo(probs.dtype).eps
    return probs.clamp(eps, 1 - eps)


def sum_last(x: Tensor, count: int) -> Tensor:
    return x.flatten(-count).sum(-1) if count else x


class Distribution:
    """A batch of distributions. A sample has the shape `batch_shape + event_shape`."""

    has_rsample = False
    _validates = True

    def __init__(
        self, batch_shape: Shape = (), event_shape: Shape = (), validate_args: bool | None = None
    ) -> None:
        self.batch_shape, self.event_shape = Size(batch_shape), Size(event_shape)
        if validate_args is not None:
            self._validates = validate_args

    @staticmethod
    def set_default_validate_args(value: bool) -> None:
        Distribution._validates = value

    @property
    def mean(self) -> Tensor:
        raise NotImplementedError(f"{type(self).__name__} has no mean")

    @property
    def variance(self) -> Tensor:
        raise NotImplementedError(f"{type(self).__name__} has no variance")

    @property
    def mode(self) -> Tensor:
        raise NotImplementedError(f"{type(self).__name__} does not define its mode")

    @property
    def stddev(self) -> Tensor:
        return self.variance.sqrt()

    def sample(self, sample_shape: Shape = ()) -> Tensor:
        with no_grad():
            return self.rsample(sample_shape)

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        raise NotImplementedError(f"{type(self).__name__} has no differentiable samples")

    def log_prob(self, value: Tensor) -> Tensor:
        raise NotImplementedError(f"{type(self).__name__} does not define log_prob()")

    def icdf(self, value: Tensor) -> Tensor:
        raise NotImplementedError(f"{type(self).__name__} does not define icdf()")

    def entropy(self) -> Tensor:
        raise NotImplementedError(f"{type(self).__name__} does not define entropy()")

    def _extended_shape(self, sample_shape: Shape = ()) -> Size:
        return Size((*sample_shape, *self.batch_shape, *self.event_shape))

    def _require(self, rule: str, holds: Callable[[], Tensor]) -> None:
        # Reading a value inside to_static would cost a forward pass.
        if self._validates and not _C.is_recording() and not holds().all():
            raise ValueError(f"{type(self).__name__}: {rule}")

    def __repr__(self) -> str:
        return f"{type(self).__name__}(batch_shape={list(self.batch_shape)})"
