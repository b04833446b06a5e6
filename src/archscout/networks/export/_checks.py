"""Whether an exported network answers as its module does."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from archscout.errors import NetworkError, shown
from archscout.networks._example import Example

type Run = Callable[[Example], list[Tensor]]
"""Calls an exported network, and gives its outputs in order."""

_TOLERANCE = 1e-3
"""As a share of the largest output. Rounding stays far below it, and a wrong operation far above."""
_SMALLEST_SCALE = 1e-2
_TRACED_BATCH = 2
"""Exporters take a size of 1 for a constant."""
_PROBES = ((1, 0.0), (3, 1.0), (5, -1.0))
"""Batch sizes, and shifts of the inputs that take a branch on their values both ways."""


@contextmanager
def unfused_attention() -> Iterator[None]:
    """PyTorch's fused transformer cannot be exported, and answers otherwise for the positions that are padding."""
    before = torch.backends.mha.get_fastpath_enabled()
    torch.backends.mha.set_fastpath_enabled(False)
    try:
        yield
    finally:
        torch.backends.mha.set_fastpath_enabled(before)


def outputs_of(value: Any, name: str = "output") -> dict[str, Tensor]:
    """The tensors in what a module returns, in order and by name."""
    if isinstance(value, Tensor):
        return {name: value}
    if isinstance(value, Mapping):
        parts = {str(key) if name == "output" else f"{name}_{key}": part for key, part in value.items()}
    elif isinstance(value, list | tuple):
        parts = {f"{name}_{index}": part for index, part in enumerate(value)}
    elif value is None:
        parts = {}
    else:
        raise NetworkError(f"the module returns {shown(value)}; expected a tensor, or a tuple or dict of tensors")
    return {key: tensor for inner, part in parts.items() for key, tensor in outputs_of(part, inner).items()}


@dataclass(frozen=True)
class Reference:
    """A module's own answers to the example, and to other values in batches of other sizes."""

    traced: Example
    """The inputs to export with."""
    free: tuple[bool, ...]
    """For each input, whether its first dimension may have any size."""
    answers: list[tuple[Example, dict[str, Tensor]]]

    @classmethod
    @torch.no_grad()
    @unfused_attention()
    def of(cls, module: nn.Module, example: Example) -> Reference:
        def answered(*inputs: Example) -> list[tuple[Example, dict[str, Tensor]]]:
            # On copies, since a module may change its input in place.
            return [(given, outputs_of(given.mapped(torch.clone).call(module))) for given in inputs]

        answers = answered(example)
        if not answers[0][1]:
            raise NetworkError("the module returns no tensor; expected one, or a tuple or dict of them")
        generator = torch.Generator().manual_seed(0)
        with suppress(Exception):  # The module itself takes only the example's batch size.
            answers += answered(*(example.with_batch(size) for size, _ in _PROBES))
        is_free = len(answers) > 1
        for size, shift in _PROBES:
            with suppress(Exception):  # It refuses these values, and so its export need not take them.
                answers += answered((example.with_batch(size) if is_free else example).varied(shift, generator))
        traced = example.with_batch(_TRACED_BATCH) if is_free else example
        return cls(
            traced.mapped(torch.clone), tuple(is_free and example.has_batch(t) for t in example.tensors), answers
        )

    @property
    def output_names(self) -> list[str]:
        return list(self.answers[0][1])

    @property
    def batched_outputs(self) -> list[str]:
        """The names of those whose first dimension is the batch."""
        return [
            name
            for name in (self.output_names if any(self.free) else [])
            if all(outputs[name].shape[:1] == inputs.tensors[0].shape[:1] for inputs, outputs in self.answers)
        ]

    def differences(self, run: Run) -> list[float]:
        """For each input, the largest difference between the outputs, as a share of the largest output."""
        return [
            max(map(_difference, expected.values(), run(inputs.mapped(torch.clone)), expected, strict=False))
            for inputs, expected in self.answers
        ]

    def check(self, run: Run) -> float:
        """The largest difference, or an error if it is more than rounding."""
        largest = max(self.differences(run))
        if not largest <= _TOLERANCE:
            raise NetworkError(
                f"its outputs differ from the module's by {largest:.2%}; forward may branch on its input's values, or "
                "draw random numbers in eval mode"
            )
        return largest


def _difference(expected: Tensor, actual: Tensor, name: str) -> float:
    if expected.squeeze().shape != actual.squeeze().shape:
        raise NetworkError(f"its {name} has the shape {list(actual.shape)}, and the module's {list(expected.shape)}")
    expected, actual = expected.double().flatten(), actual.double().flatten()
    comparable = expected.isfinite()
    if not comparable.any():
        return 0.0
    errors = (actual - expected)[comparable].abs().nan_to_num(torch.inf, torch.inf)
    return float(errors.max() / expected[comparable].abs().max().clamp(min=_SMALLEST_SCALE))
