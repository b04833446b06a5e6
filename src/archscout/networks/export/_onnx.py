"""A module as an ONNX file, run on ONNX Runtime."""

import io
import os
import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from archscout._imports import from_extra
from archscout.errors import NetworkError
from archscout.networks._example import Example
from archscout.networks.export._checks import Reference, outputs_of, unfused_attention
from archscout.networks.export._quiet import quietly, reason_of

# ONNX Runtime reports its use to Microsoft, unless this is set before it is first imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
with from_extra("onnx"):
    import onnx
    import onnxruntime

NOTES_KEY = "archscout"
_OPSET = 18
"""The oldest that both of PyTorch's exporters write, so that older runtimes read the file."""
_ONLY_FATAL_MESSAGES = 4


class _Positional(nn.Module):
    """Takes and gives tensors in order, as an ONNX graph does."""

    def __init__(self, module: nn.Module, keywords: tuple[str, ...]) -> None:
        super().__init__()
        self.module = module
        self._keywords = keywords
        self.training = False

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        return tuple(outputs_of(Example(inputs, self._keywords).call(self.module)).values())


class _Respelled(TorchFunctionMode):
    """Common operations that tracing cannot export, in terms of those that it can."""

    def __torch_function__(self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None) -> Any:
        return _SPELLINGS.get(func, func)(*args, **kwargs or {})


def _rms_norm(x: Tensor, normalized_shape: Sequence[int], weight: Any = None, eps: float | None = None) -> Tensor:
    power = (x * x).mean(list(range(-len(normalized_shape), 0)), keepdim=True)
    scaled = x * torch.rsqrt(power + (torch.finfo(x.dtype).eps if eps is None else eps))
    return scaled if weight is None else scaled * weight


_SPELLINGS: dict[Any, Callable[..., Tensor]] = {
    Tensor.mT.__get__: lambda x: x.transpose(-2, -1),  # type: ignore[attr-defined]
    nn.functional.rms_norm: _rms_norm,
}


class _Traceable(_Positional):
    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        # The exporter has just turned its log on, asked or not, and would print the whole graph if it failed.
        torch._C._jit_set_onnx_log_enabled(False)
        with _Respelled():
            return super().forward(*inputs)


class OnnxFile:
    """An exported network."""

    def __init__(self, content: bytes) -> None:
        self.content = content
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = _ONLY_FATAL_MESSAGES
        self._session = onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])

    @classmethod
    def of(cls, module: nn.Module, reference: Reference) -> OnnxFile:
        """By the first exporter whose file passes the check.

        Tracing comes first, since it takes hundredths of a second where `torch.export` takes seconds.
        """
        reasons = []
        for exporter in (_traced, _captured):
            try:
                with quietly(), unfused_attention():
                    file = cls(exporter(module, reference))
                reference.check(file.run)
                return file
            except Exception as error:
                reasons.append(reason_of(error))
        raise NetworkError(
            f"the model cannot be exported to ONNX: {reasons[0]}; expected operations that ONNX Runtime has, or else "
            'runtime="torch" and a .pt2 file'
        )

    def _feed(self, inputs: Example) -> dict[str, np.ndarray]:
        """An input that the module ignores is not in the graph."""
        used = {given.name for given in self._session.get_inputs()}
        named = zip(inputs.names, inputs.tensors, strict=True)
        return {name: tensor.contiguous().numpy() for name, tensor in named if name in used}

    def run(self, inputs: Example) -> list[Tensor]:
        return [torch.from_numpy(np.asarray(output)) for output in self._session.run(None, self._feed(inputs))]

    def call_on(self, inputs: Example) -> Callable[[], Any]:
        """A call to time, with its inputs prepared."""
        return partial(self._session.run, None, self._feed(inputs))

    def in_int8(self) -> OnnxFile:
        """With 8-bit weights. Activations are scaled at each call, so it needs no data to calibrate on."""
        from onnxruntime.quantization import QuantType, quantize_dynamic

        try:
            with quietly(), tempfile.TemporaryDirectory() as folder:
                given, made = Path(folder, "float.onnx"), Path(folder, "int8.onnx")
                given.write_bytes(self.content)
                quantize_dynamic(given, made, weight_type=QuantType.QUInt8)
                return OnnxFile(made.read_bytes())
        except Exception as error:
            raise NetworkError(
                f"ONNX Runtime cannot turn the model into int8: {reason_of(error)}; expected int8=False"
            ) from error

    @property
    def weight_bytes(self) -> int:
        weights = onnx.load_from_string(self.content).graph.initializer
        return sum(onnx.numpy_helper.to_array(weight).nbytes for weight in weights)

    def with_notes(self, notes: str) -> bytes:
        model = onnx.load_from_string(self.content)
        model.metadata_props.add(key=NOTES_KEY, value=notes)
        onnx.checker.check_model(model)
        return model.SerializeToString()


def _traced(module: nn.Module, reference: Reference) -> bytes:
    names = reference.traced.names
    axes = {name: {0: "batch"} for name, free in zip(names, reference.free, strict=True) if free}
    axes |= {name: {0: "batch"} for name in reference.batched_outputs}
    buffer: Any = io.BytesIO()
    torch.onnx.export(
        _Traceable(module, reference.traced.keywords),
        reference.traced.tensors,
        buffer,
        input_names=names,
        output_names=reference.output_names,
        dynamic_axes=axes,
        opset_version=_OPSET,
        dynamo=False,
    )
    return buffer.getvalue()


def _captured(module: nn.Module, reference: Reference) -> bytes:
    shapes = tuple({0: "batch"} if free else None for free in reference.free)
    program: Any = torch.onnx.export(
        _Positional(module, reference.traced.keywords),
        reference.traced.tensors,
        input_names=reference.traced.names,
        output_names=reference.output_names,
        dynamic_shapes=(shapes,),
        opset_version=_OPSET,
        dynamo=True,
        verbose=False,
    )
    return program.model_proto.SerializeToString()
