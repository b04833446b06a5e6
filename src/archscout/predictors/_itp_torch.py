"""Isomorphic training and prediction in PyTorch. Import it only once `require` has found torch."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

from archscout._arrays import Array, Rng, chunks
from archscout.errors import OptionError, StudyError, shown

_VALUES_AT_ONCE = {"cpu": 2**18}
"""Small enough for the processor's cache. Accelerators take 2**25."""


def perceptron(hidden: Sequence[int], width: int) -> nn.Module:
    layers = [layer for sizes in pairwise([width, *hidden, 1]) for layer in (nn.Linear(*sizes), nn.ReLU(inplace=True))]
    return nn.Sequential(*layers[:-1])


def checked_device(name: str | None) -> torch.device:
    if name is None:
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        return torch.empty(0, device=name).device
    except RuntimeError, AssertionError, TypeError:
        raise OptionError(f"device is {shown(name)}; expected one that PyTorch has here, such as 'cpu'") from None


def isomorphic_loss(predictions: Tensor) -> Tensor:
    """Eq. 4 for (groups, members): the mean squared difference of two members is twice their unbiased variance."""
    return 2 * predictions.var(dim=1).mean()


def _outputs(module: nn.Module, rows: Tensor) -> Tensor:
    outputs = module(rows)
    if outputs.numel() != len(rows):
        raise StudyError(
            f"the module turned a batch of shape {tuple(rows.shape)} into {tuple(outputs.shape)}; expected one value "
            "for each row"
        )
    return outputs.reshape(-1)


@dataclass(frozen=True)
class IsomorphicMean:
    """Eq. 5: a trained module's mean output over the given orders."""

    module: nn.Module
    orders: Tensor

    @torch.inference_mode()
    def __call__(self, x: Array) -> Array:
        (count, width), device = self.orders.shape, self.orders.device
        rows, means = torch.from_numpy(x).to(device), torch.empty(len(x), device=device)
        for some in chunks(len(x), max(1, _VALUES_AT_ONCE.get(device.type, 2**25) // (count * width))):
            encodings = rows[some].index_select(1, self.orders.ravel()).reshape(-1, width)
            means[some] = _outputs(self.module, encodings).reshape(-1, count).mean(dim=1)
        if not means.isfinite().all():
            raise StudyError("the surrogate's predictions are not finite; expected a lower rate, or another module")
        return means.cpu().numpy().astype(float)


@dataclass(frozen=True)
class Training:
    build: Callable[[int], nn.Module]
    steps: int
    batch: int
    rate: float
    weight_decay: float
    augment: bool
    isomorphic_loss: bool
    isomorphic_mean: bool
    device: torch.device

    def run(self, x: Array, y: Array, orders: Array, rng: Rng) -> IsomorphicMean:
        """Train a new module on the encodings `x[:, orders[a]]`, which are gathered a batch at a time."""
        # The user's own trainings may draw from torch's global generators, so these are put back as they were.
        with torch.random.fork_rng([self.device] if self.device.type == "cuda" else []), torch.enable_grad():
            seed = int(rng.integers(2**31))
            torch.default_generator.manual_seed(seed)
            if self.device.type == "cuda":
                with torch.cuda.device(self.device):
                    torch.cuda.manual_seed(seed)
            module = self.build(x.shape[1])
            if not isinstance(module, nn.Module):
                raise StudyError(f"the function given as module returned {shown(module)}; expected a torch.nn.Module")
            tensors = [torch.from_numpy(array).to(self.device) for array in (x, y.astype(np.float32), orders)]
            self._optimise(module.to(self.device, torch.float32).train(), *tensors)
        return IsomorphicMean(module.eval(), tensors[2] if self.isomorphic_mean else tensors[2][:1])

    def _optimise(self, module: nn.Module, x: Tensor, y: Tensor, orders: Tensor) -> None:
        n, count = len(x), len(orders)
        # A group larger than the batch is sampled, which leaves the expected loss as it is.
        groups = max(1, self.batch // count) if self.isomorphic_loss and count > 1 else 0
        members, variants = min(count, self.batch), count if self.augment else 1
        batch = min(self.batch, n * variants)
        # Adam's weight_decay adds its multiple of W to the gradient, and the gradient of beta |W|^2 is 2 beta W.
        beta = self.weight_decay / n
        optimiser = torch.optim.Adam(module.parameters(), self.rate, weight_decay=2 * beta, fused=True)
        for step in range(self.steps):
            optimiser.param_groups[0]["lr"] = self.rate * min(1, 2 - 2 * step / self.steps)
            if batch < n * variants:
                network = torch.randint(n, (batch + groups,), device=self.device)
                order = torch.randint(variants, (batch,), device=self.device)
            else:
                pairs = torch.arange(batch, device=self.device)
                network, order = torch.cat([pairs % n, torch.randint(n, (groups,), device=self.device)]), pairs // n
            rows = x[network[:batch]].gather(1, orders[order])
            if groups:
                columns = orders[torch.randperm(count, device=self.device)[:members]] if members < count else orders
                rows = torch.cat([rows, x[network[batch:]].index_select(1, columns.ravel()).reshape(-1, x.shape[1])])
            predictions = _outputs(module, rows)
            loss = nn.functional.mse_loss(predictions[:batch], y[network[:batch]])
            if groups:
                loss = loss + isomorphic_loss(predictions[batch:].reshape(groups, members))
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
