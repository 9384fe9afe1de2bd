"""Layers that take the number of input features from their first input, or from a state dict."""

from __future__ import annotations

from typing import Any, ClassVar

from wherry import _C
from wherry._tensor import Tensor
from wherry.nn.modules import batchnorm, conv, linear
from wherry.nn.modules.module import Module


class _Lazy(Module):
    """Starts with no input features. Its parameters keep their identity when they get their
    shapes, so an optimizer may be made first."""

    cls_to_become: ClassVar[type[Module]]

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(0, *args, **kwargs)  # type: ignore[call-arg]
        self._arguments = args, kwargs

    def _features_of_input(self, input: Tensor) -> int:
        return input.shape[1]

    def _features_of_state(self, tensor: Tensor) -> int:
        return len(tensor)

    def _become(self, features: int) -> None:
        if _C.is_recording():
            raise RuntimeError(f"{self._get_name()}: call the model once before to_static does")
        args, kwargs = vars(self).pop("_arguments")
        sized = self.cls_to_become(features, *args, **kwargs)  # type: ignore[call-arg]
        for name, parameter in self.named_parameters(recurse=False):
            parameter._set_data(sized.get_parameter(name).detach().to(parameter.dtype))
            _C.set_role(parameter, "parameter")
        for name, buffer in list(self.named_buffers(recurse=False)):
            setattr(self, name, sized.get_buffer(name).to(buffer.dtype))
        for name in vars(self).keys() & {"in_features", "in_channels", "num_features"}:
            setattr(self, name, features)
        self.__class__ = self.cls_to_become  # type: ignore[assignment]

    def forward(self, input: Tensor, *args: Any, **kwargs: Any) -> Any:
        self._become(self._features_of_input(input))
        return self.forward(input, *args, **kwargs)

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *rest: Any) -> None:
        saved = state_dict.get(prefix + "weight", state_dict.get(prefix + "running_mean"))
        become = self.cls_to_become
        if saved is not None and saved.numel():
            self._become(self._features_of_state(saved))
        become._load_from_state_dict(self, state_dict, prefix, *rest)


class LazyLinear(_Lazy, linear.Linear):
    cls_to_become = linear.Linear

    def _features_of_input(self, input: Tensor) -> int:
        return input.shape[-1]

    def _features_of_state(self, tensor: Tensor) -> int:
        return tensor.shape[1]


class _LazyConv(_Lazy):
    def _features_of_input(self, input: Tensor) -> int:
        return input.shape[-1 - len(self.kernel_size)]

    def _features_of_state(self, tensor: Tensor) -> int:
        return len(tensor) if self.transposed else tensor.shape[1] * int(self.groups)


def _lazy(base: type[_Lazy], *layers: type[Module]) -> list[Any]:
    return [
        type(f"Lazy{x.__name__}", (base, x), {"cls_to_become": x, "__module__": __name__})
        for x in layers
    ]


LazyConv1d, LazyConv2d, LazyConv3d = _lazy(_LazyConv, conv.Conv1d, conv.Conv2d, conv.Conv3d)
LazyConvTranspose1d, LazyConvTranspose2d, LazyConvTranspose3d = _lazy(
    _LazyConv, conv.ConvTranspose1d, conv.ConvTranspose2d, conv.ConvTranspose3d
)
LazyBatchNorm1d, LazyBatchNorm2d, LazyBatchNorm3d = _lazy(
    _Lazy, batchnorm.BatchNorm1d, batchnorm.BatchNorm2d, batchnorm.BatchNorm3d
)
