"""The training loop. The loss and metrics come from a task, and the inputs from `Batches`."""

import math
import timeit
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.hooks import RemovableHandle

from archscout.errors import NetworkError
from archscout.networks.training._batches import Batches
from archscout.networks.training._devices import in_worker
from archscout.networks.training._recipe import Recipe
from archscout.networks.training._task import Task

_STEPS_BEFORE_RECORDING = 10
"""Libraries choose their kernels and allocate in the first steps, which a CUDA graph must not record."""
_EXAMPLES_FOR_STATISTICS = 512
_BATCHES_PER_BATCH_FOR_STATISTICS = 20
"""Batch norm's statistics come from at least that many examples, and from a twentieth of a long epoch."""
_WARM_UP = 0.05
"""The share of the steps over which the learning rate rises, before it falls along a cosine."""
_MAX_GRADIENT_NORM = 5.0
"""As in DARTS. It keeps the deepest cells from diverging at a rate that suits the rest."""
_LATENCY_PASSES = 20
_BATCH_NORMS = (nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d)


def pick_device(name: str | None) -> torch.device:
    try:
        device = torch.device(name or ("cuda" if torch.cuda.is_available() else "cpu"))
        return torch.zeros(1, device=device).device
    except (RuntimeError, AssertionError, NotImplementedError) as error:
        reason = str(error).splitlines()[0]
        expected = "'cuda' or 'cpu', since a worker sees only its own GPUs" if in_worker() else "one such as 'cpu'"
        raise NetworkError(f"the device {name!r} cannot be used ({reason}); expected {expected}") from error


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """The caller's own random numbers go on afterwards as if nothing had been drawn."""
    on_gpu = device.type == "cuda"
    with torch.random.fork_rng([device] if on_gpu else []):
        torch.default_generator.manual_seed(seed)
        if on_gpu:
            torch.cuda.set_device(device)
            torch.cuda.manual_seed(seed)
        yield


def _use_channels_last(model: nn.Module, device: torch.device) -> list[RemovableHandle]:
    """The faster layout, where it is safe. Gives the hooks that this takes.

    In it, a padded average pool has wrong gradients on CUDA (pytorch/pytorch#188344), so there the pool gets a plain
    copy of its input. On MPS any average pool has (pytorch/pytorch#175190).
    """
    if device.type in ("cpu", "cuda"):
        model.to(memory_format=torch.channels_last)
    return [
        pool.register_forward_pre_hook(lambda _, inputs: inputs[0].clone(memory_format=torch.contiguous_format))
        for pool in model.modules()
        if device.type == "cuda" and isinstance(pool, nn.AvgPool2d) and pool.padding
    ]


def half_precision(device: torch.device) -> torch.dtype | None:
    """GPUs before Ampere lack bfloat16, and need their loss scaled in float16."""
    if device.type != "cuda":
        return None
    return torch.bfloat16 if torch.cuda.get_device_capability(device)[0] >= 8 else torch.float16


def _mixed_precision(device: torch.device, task: Task) -> AbstractContextManager:
    half = half_precision(device) if task.allows_half_precision else None
    return torch.autocast("cuda", half, cache_enabled=False) if half else nullcontext()


@torch.no_grad()
def evaluate(model: nn.Module, task: Task, data: Batches, batch_size: int) -> dict[str, float]:
    model.eval()
    outputs, targets = [], []
    # With no activations to keep, larger batches fit a GPU; a processor's cache gains nothing from them.
    for rows in torch.arange(len(data), device=data.home).split(batch_size * (4 if data.device.type == "cuda" else 1)):
        *inputs, expected = data.rows(rows)
        with _mixed_precision(data.device, task):
            output = data.prepared(inputs).call(model)
        outputs.append(output if output.ndim and len(output) == len(rows) else output[None])  # After a `squeeze()`.
        targets.append(expected)
    return task.metrics(torch.cat(outputs).float(), torch.cat(targets))


@torch.no_grad()
def first_outputs(model: nn.Module, data: Batches) -> tuple[Any, Tensor]:
    """For the first examples, with their targets. It changes neither the model's statistics nor the random numbers."""
    with seeded(0, data.device):
        *inputs, targets = data.first()
        example = data.prepared(inputs)
        try:
            return example.call(model.eval()), targets
        except Exception as error:
            raise NetworkError(f"the network fails on the data, {example}: {type(error).__name__}: {error}") from error


def _optimizer(model: nn.Module, recipe: Recipe, fused: bool) -> torch.optim.Optimizer:
    settings: dict[str, Any] = {"lr": recipe.lr, "weight_decay": recipe.weight_decay}
    settings["fused" if fused else "foreach"] = True
    if recipe.optimizer == "sgd":
        return torch.optim.SGD(model.parameters(), momentum=recipe.momentum, nesterov=recipe.momentum > 0, **settings)
    kind = torch.optim.AdamW if recipe.optimizer == "adamw" else torch.optim.Adam
    return kind(model.parameters(), betas=(recipe.momentum, 0.999), **settings)


class Fitting:
    """One training, an epoch at a time."""

    def __init__(
        self, model: nn.Module, task: Task, recipe: Recipe, train: Batches, validation: Batches, custom: bool
    ) -> None:
        """The model is on its device. `custom` says that it holds the user's code, which gets no shortcuts."""
        self.model = model
        self.device = train.device
        self._task = task
        self._train = train
        self._validation = validation
        self._hooks = [] if custom else _use_channels_last(model, self.device)
        self._batch_size = min(recipe.batch_size, len(train))
        self._steps = recipe.epochs * (len(train) // self._batch_size)
        self._step = 0
        self._first_step = 0
        self.epochs = recipe.epochs
        self.epochs_done = 0
        on_gpu = self.device.type == "cuda"
        needs_scaling = task.allows_half_precision and half_precision(self.device) == torch.float16
        self._scaler = torch.amp.GradScaler("cuda", enabled=needs_scaling)
        # A GPU records one step as a CUDA graph, since with a small network it otherwise waits for Python.
        self._replay = not custom and on_gpu and not needs_scaling
        self._graph: torch.cuda.CUDAGraph | None = None
        self._loss_sum = torch.zeros((), device=self.device)
        self._optimizer = _optimizer(model, recipe.completed(), fused=on_gpu)

    def _gradients(self, *batch: Tensor) -> None:
        inputs = self._train.prepared(batch[:-1], training=True)
        with _mixed_precision(self.device, self._task):
            loss = self._task.loss(inputs.call(self.model), batch[-1])
        self._scaler.scale(loss).backward()
        self._scaler.unscale_(self._optimizer)
        nn.utils.clip_grad_norm_(self.model.parameters(), _MAX_GRADIENT_NORM, foreach=self.device.type != "mps")
        self._loss_sum += loss.detach()

    def _replayed_gradients(self, *batch: Tensor) -> None:
        if self._graph is None:
            self._graph = torch.cuda.CUDAGraph()
            self._batch = [tensor.clone() for tensor in batch]
            self._optimizer.zero_grad()
            with torch.cuda.graph(self._graph, stream=torch.cuda.current_stream(), capture_error_mode="thread_local"):
                self._gradients(*self._batch)
        for recorded, tensor in zip(self._batch, batch, strict=True):
            recorded.copy_(tensor)
        self._graph.replay()

    def _take_step(self, *batch: Tensor) -> None:
        progress = (self._step + 0.5) / self._steps
        rate = self._optimizer.defaults["lr"] * min(progress / _WARM_UP, (1 + math.cos(math.pi * progress)) / 2)
        self._optimizer.param_groups[0]["lr"] = rate
        if self._replay and self._step - self._first_step >= _STEPS_BEFORE_RECORDING:
            self._replayed_gradients(*batch)
        else:
            self._optimizer.zero_grad()
            self._gradients(*batch)
        self._scaler.step(self._optimizer)
        self._scaler.update()
        self._step += 1

    @torch.no_grad()
    def _refresh_statistics(self, batches: Tensor) -> None:
        """Measure batch norm's statistics anew, on training examples.

        Its running averages lag behind weights that move fast. With them, accuracy in mid-training swings by tens of
        points and says little of the final one, which misleads early stopping.
        One that the model keeps frozen stays so.
        """
        norms = {m: m.momentum for m in self.model.modules() if isinstance(m, _BATCH_NORMS) and m.training}
        self.model.eval()
        for count, rows in enumerate(batches if norms else (), 1):
            for norm in norms:
                norm.train().momentum = 1 / count
            with _mixed_precision(self.device, self._task):
                self._train.prepared(self._train.rows(rows)[:-1]).call(self.model)
        for norm, momentum in norms.items():
            norm.momentum = momentum

    def epoch(self) -> dict[str, float]:
        """Train for an epoch, then validate."""
        count = len(self._train) // self._batch_size
        batches = torch.randperm(len(self._train))[: count * self._batch_size].to(self._train.home).view(count, -1)
        self.model.train()
        self._loss_sum.zero_()
        for rows in batches:
            self._take_step(*self._train.rows(rows))
        fewest = math.ceil(_EXAMPLES_FOR_STATISTICS / self._batch_size)
        self._refresh_statistics(batches[: max(fewest, count // _BATCHES_PER_BATCH_FOR_STATISTICS)])
        metrics = evaluate(self.model, self._task, self._validation, self._batch_size)
        self.epochs_done += 1
        return metrics | {"train_loss": self._loss_sum.item() / count}

    def state(self) -> dict[str, Any]:
        """All that the next epoch depends on, as tensors and plain values."""
        on_gpu = self.device.type == "cuda"
        return {
            "steps": self._steps,
            "step": self._step,
            "epochs_done": self.epochs_done,
            "model": self.model.state_dict(),
            "optimizer": self._optimizer.state_dict(),
            "scaler": self._scaler.state_dict(),
            "random": torch.get_rng_state(),
            "gpu_random": torch.cuda.get_rng_state(self.device) if on_gpu else None,
        }

    def restore(self, state: dict[str, Any]) -> None:
        if state["steps"] != self._steps or state["step"] >= self._steps:
            raise ValueError("it belongs to another schedule")
        self.model.load_state_dict(state["model"])
        # How the optimiser runs depends on the device, which may be another one now.
        self._optimizer.load_state_dict(self._optimizer.state_dict() | {"state": state["optimizer"]["state"]})
        if state["scaler"]:
            self._scaler.load_state_dict(state["scaler"])
        self._step = self._first_step = state["step"]
        self.epochs_done = state["epochs_done"]
        torch.set_rng_state(state["random"])
        if self.device.type == "cuda" and state["gpu_random"] is not None:
            torch.cuda.set_rng_state(state["gpu_random"], self.device)

    @torch.no_grad()
    def latency_ms(self) -> float:
        """The least of several passes of one example, since other work on the machine only ever adds to it."""
        example = self._validation.prepared(self._validation.rows(torch.tensor([0]))[:-1])
        self.model.eval()
        return 1000 * min(timeit.repeat(lambda: example.call(self.model).cpu(), number=1, repeat=_LATENCY_PASSES))

    def finished(self) -> nn.Module:
        """The model as `build` makes it, in the plain layout, so that it is safe to train further anywhere."""
        for hook in self._hooks:
            hook.remove()
        self.model.zero_grad()
        return self.model.to("cpu", memory_format=torch.contiguous_format)  # type: ignore[call-overload]


@cache
def _stream(device: torch.device) -> torch.cuda.Stream:
    """One serves all trials, so that they share its memory."""
    return torch.cuda.Stream(device)


@contextmanager
def own_stream(device: torch.device) -> Iterator[None]:
    """A CUDA graph cannot be recorded on the default stream."""
    if device.type != "cuda":
        yield
        return
    _stream(device).wait_stream(torch.cuda.current_stream(device))
    with torch.cuda.stream(_stream(device)):
        yield
    _stream(device).synchronize()
