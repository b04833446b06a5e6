"""A module as a `torch.export` program, and with 8-bit weights for PyTorch."""

import copy
import io
from functools import partial, update_wrapper

import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize

from archscout.errors import NetworkError
from archscout.networks._example import Example
from archscout.networks._prepared import Prepared
from archscout.networks.export._checks import Reference, outputs_of, unfused_attention
from archscout.networks.export._quiet import quietly, reason_of

NOTES_FILE = "archscout.json"
_LARGEST_INT8 = 127
_QUANTIZED = (nn.Linear, nn.modules.conv._ConvNd, nn.RNNBase, nn.RNNCellBase, nn.MultiheadAttention, nn.Embedding)


class ProgramFile:
    """An exported network. It runs as it is read back from its bytes."""

    def __init__(self, module: nn.Module, reference: Reference, notes: str) -> None:
        inputs = reference.traced
        shapes = torch.export.ShapesCollection()  # By tensor, which suits a forward that takes *args too.
        for tensor, free in zip(inputs.tensors, reference.free, strict=True):
            if free:
                shapes[tensor] = {0: torch.export.Dim.AUTO}
        buffer = io.BytesIO()
        try:
            with quietly(), unfused_attention():
                program = torch.export.export(_with_keywords(module), *inputs.arguments, dynamic_shapes=shapes)
                torch.export.save(program, buffer, extra_files={NOTES_FILE: notes})
                self.content = buffer.getvalue()
                self._module = torch.export.load(io.BytesIO(self.content)).module()
            reference.check(self.run)
        except Exception as error:
            raise NetworkError(
                f"the model cannot be exported with torch.export: {reason_of(error)}; expected a forward whose steps "
                "do not depend on its input's values"
            ) from error

    @torch.no_grad()
    def run(self, inputs: Example) -> list[Tensor]:
        return list(outputs_of(inputs.call(self._module)).values())


def _with_keywords(module: nn.Module) -> nn.Module:
    """torch.export cannot free the batch of inputs that `**named` takes, so `Prepared` shows its network's names."""
    if not isinstance(module, Prepared) or module.columns:
        return module
    signed = copy.copy(module)
    signed.forward = update_wrapper(partial(Prepared.forward, signed), module.net.forward)  # type: ignore[method-assign]
    return signed


class _Int8(nn.Module):
    """A weight that is kept as 8-bit numbers, with a scale for each output channel."""

    def right_inverse(self, weight: Tensor) -> tuple[Tensor, Tensor]:
        largest = weight.abs().amax(tuple(range(1, weight.ndim)), keepdim=True)
        scale = (largest / _LARGEST_INT8).clamp(min=torch.finfo(weight.dtype).tiny)
        return (weight / scale).round().to(torch.int8), scale

    def forward(self, numbers: Tensor, scale: Tensor) -> Tensor:
        return numbers.to(scale.dtype) * scale


def with_int8_weights(module: nn.Module) -> nn.Module:
    """A copy that expands its weights at each call. PyTorch's own int8 layers cannot be exported."""
    module = copy.deepcopy(module).requires_grad_(False)
    for layer in [layer for layer in module.modules() if isinstance(layer, _QUANTIZED)]:
        for name, weight in list(layer.named_parameters(recurse=False)):
            if weight.ndim > 1:
                setattr(layer, name, nn.Parameter(weight, requires_grad=False))  # Another layer may share it.
                parametrize.register_parametrization(layer, name, _Int8())
    return module
