"""What a network is trained to do. The loop knows the targets only through this."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy


@dataclass(frozen=True)
class Classification:
    """The targets are indices of classes. The outputs are a logit for each class, or a single one for two classes."""

    label_smoothing: float = 0.0
    allows_half_precision: ClassVar[bool] = True

    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """What training minimises. It may not wait for the GPU, since it is recorded in a CUDA graph."""
        return cross_entropy(_logits(outputs, targets), targets.flatten(), label_smoothing=self.label_smoothing)

    def metrics(self, outputs: Tensor, targets: Tensor) -> dict[str, float]:
        """The scores of a whole split."""
        logits, labels = _logits(outputs, targets), targets.flatten()
        correct = int((logits.argmax(1) == labels).sum())
        return {"accuracy": 100 * correct / len(labels), "loss": cross_entropy(logits, labels).item()}


def _logits(outputs: Tensor, targets: Tensor) -> Tensor:
    """A row for each target. Where an example has several, the classes are the last dimension or the second."""
    if outputs.numel() == targets.numel():
        return torch.stack([torch.zeros_like(outputs).flatten(), outputs.flatten()], dim=1)
    if outputs.shape[:-1] != targets.shape:
        outputs = outputs.movedim(1, -1)
    return outputs.reshape(-1, outputs.shape[-1])


@dataclass(frozen=True)
class Regression:
    """The outputs are in the targets' units."""

    scale: Tensor | float = 1.0
    """The standard deviation of each target, so that training does not depend on their units."""
    allows_half_precision: ClassVar[bool] = False
    """Three digits would put a floor under the error."""

    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return (_errors(outputs, targets) / self.scale).square().mean()

    def metrics(self, outputs: Tensor, targets: Tensor) -> dict[str, float]:
        """`loss` is the share of the variance that is left, as in training."""
        errors = _errors(outputs, targets).cpu().double()
        variance = targets.cpu().double().reshape(errors.shape).var(dim=0, correction=0)
        left = (errors.square() / torch.where(variance > 0, variance, 1)).mean().item()
        rmse = errors.square().mean().sqrt().item()
        return {"rmse": rmse, "mae": errors.abs().mean().item(), "r2": 1 - left, "loss": left}


def _errors(outputs: Tensor, targets: Tensor) -> Tensor:
    return outputs.reshape(len(targets), -1) - targets.reshape(len(targets), -1)


type Task = Classification | Regression


def task_for(preparation: Mapping[str, Any], label_smoothing: float, device: torch.device) -> Task:
    """Regression is the task whose target was scaled."""
    if "target" in preparation:
        return Regression(torch.tensor(preparation["target"]["scale"], device=device))
    return Classification(label_smoothing)
