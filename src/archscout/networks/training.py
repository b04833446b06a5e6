"""The built-in trainer for image classification."""

import io
import json
import math
import uuid
import warnings
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from archscout.errors import unknown
from archscout.extras import require
from archscout.networks.blueprint import Block
from archscout.networks.custom import REGISTERED
from archscout.networks.describe import bodies_of, describe
from archscout.networks.export import OPTIONS_FILE, SOURCE_FILE, WEIGHTS_FILE, write_whole
from archscout.networks.images import ImageData, Source, load_images
from archscout.networks.options import OPTIONS, SEARCHABLE, NetworkError, between, flag, pieces_of, settled, whole
from archscout.networks.recipe import RECIPE, Recipe
from archscout.networks.source import Trained, source_of
from archscout.spaces import OneOf, Space
from archscout.spaces.base import checked_space
from archscout.spaces.checks import plain

_loaded: dict[str, ImageData] = {}
"""The data of the last trainer that came to this process, which a worker may be sent anew with each trial."""


class ImageTrainer:
    """Trains a trial's network, and answers with its validation `accuracy` in percent, `loss`, `params` and `macs`.

    Args:
        data: a folder of images by class, an .npz, a folder of MNIST's kind of files, or arrays as (images, labels).
        validation: the share of the images that is held out, unless the data has a validation split of its own.
        split_seed: decides that split, which is the same for all trials.
        max_images: the most images to train on.
        image_size: a side, or [height, width].
        device: by default a CUDA GPU, with mixed precision, where there is one.
        measure_latency: whether to report `latency` too, in milliseconds for one image on that device.
        save_weights: whether to leave the network and its weights in the trial's folder, for `archscout export`.
        options: those of `build`, and the fields of `networks.recipe.Recipe`, such as `epochs` and `lr`.
    """

    def __init__(
        self,
        space: Space,
        data: Source,
        *,
        validation: float = 0.1,
        split_seed: int = 0,
        max_images: int | None = None,
        image_size: int | list[int] | None = None,
        device: str | None = None,
        measure_latency: bool = False,
        save_weights: bool = True,
        **options: Any,
    ) -> None:
        require("torch", "torch")
        if strangers := options.keys() - RECIPE.keys() - OPTIONS.keys():
            known = [*RECIPE, *OPTIONS, *(ImageTrainer.__init__.__kwdefaults__ or {})]
            raise NetworkError(unknown("option of the trainer", min(strangers), known))
        # A rule may be a lambda, which does not pickle, and a list of architectures may be large.
        self.space = checked_space("the space", space).unrestricted
        self._source = Path(data).expanduser().absolute() if isinstance(data, str | PathLike) else data
        self._loading: dict[str, Any] = {
            "validation": between(1e-6, 1)("validation", validation),
            "seed": whole(0, 2**64 - 1)("split_seed", split_seed),
            "max_images": None if max_images is None else whole(2, 10**12)("max_images", max_images),
            "image_size": None if image_size is None else _height_and_width(image_size),
        }
        self._device, self._identity = device, uuid.uuid4().hex
        self._measure_latency = flag("measure_latency", measure_latency)
        self._save_weights = flag("save_weights", save_weights)
        self._recipe = {name: value for name, value in options.items() if name in RECIPE}
        self._data: ImageData | None = load_images(self._source, **self._loading)
        found = {"classes": len(self._data.classes), "input_shape": list(self._data.train.images.shape[1:])}
        given = plain({name: value for name, value in options.items() if name in OPTIONS and value is not None})
        self.network: dict[str, Any] = {"normalize": True} | found | given
        """The options of `build` that give the trained networks, for `Study(network=...)`."""
        for name, value in found.items():
            if self.network[name] != value:
                raise NetworkError(f"{name} is {self.network[name]}; expected {value}, as the data has, or none given")
        self._check(space)

    def _check(self, space: Space) -> None:
        """Fail now, and not in every trial. A part that nothing reads would have the search chase noise."""
        for arch in space.decode(space.sample(32, np.random.default_rng(0))):
            self._plan(arch, None)
            pieces = pieces_of(space, arch)
            read = [*RECIPE, *SEARCHABLE, *(body.name for body in bodies_of(pieces))]
            if unread := [p.name for p in pieces if p.name not in read and not isinstance(p.space, OneOf)]:
                raise NetworkError(f"the built-in trainer finds an {unknown('part of the space', unread[0], read)}")
        if self._device:
            from archscout.networks._fitting import pick_device

            pick_device(self._device)

    @property
    def data(self) -> ImageData:
        if self._data is None:
            if self._identity not in _loaded:
                _loaded.clear()
                _loaded[self._identity] = load_images(self._source, **self._loading)
            self._data = _loaded[self._identity]
        return self._data

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_data": None}

    def _plan(self, arch: Any, epochs: int | None) -> tuple[Block, Recipe]:
        recipe = Recipe(**settled(self._recipe, pieces_of(self.space, arch), RECIPE, RECIPE))
        return describe(self.space, arch, self.network), replace(recipe, epochs=epochs or recipe.epochs)

    def __call__(self, trial: Any) -> dict[str, float]:
        """A trial's own `epochs`, if it has any, replace the trainer's."""
        metrics, fitting = self._fit(trial.arch, trial.seed, trial.epochs, trial.report)
        if self._save_weights:
            self._save(trial, fitting.weights())
        return metrics

    def fit(self, arch: Any, seed: int = 0, epochs: int | None = None) -> tuple[Any, dict[str, float]]:
        """Train one architecture outside any study. Gives the module, on the CPU in eval mode, and its metrics."""
        metrics, fitting = self._fit(arch, seed, epochs, lambda epoch, metrics: True)
        return fitting.model.cpu().eval(), metrics

    def _fit(self, arch: Any, seed: int, epochs: int | None, report: Any) -> tuple[dict[str, float], Any]:
        from archscout.networks._fitting import Fitting, own_stream, pick_device, seeded
        from archscout.networks._modules import module_of

        (blueprint, recipe), data, device = self._plan(arch, epochs), self.data, pick_device(self._device)
        # The user's own operations may branch on values, which a recorded step would not follow.
        replay = not (REGISTERED or self.network.get("ops"))
        with seeded(seed, device), own_stream(device):
            fitting = Fitting(module_of(blueprint), recipe, (data.train, data.validation), device, replay)
            for epoch in range(1, recipe.epochs + 1):
                metrics = fitting.epoch()
                if not math.isfinite(metrics["train_loss"]):
                    raise NetworkError(f"the loss is {metrics['train_loss']} in epoch {epoch}; expected a lower lr")
                if not report(epoch, metrics):
                    break
            metrics = metrics | {"params": blueprint.params, "macs": blueprint.macs}
            if self._measure_latency:
                metrics["latency"] = fitting.latency_ms()
            if device.type == "cuda":
                require("torch", "torch").cuda.synchronize(device)
        return metrics, fitting

    def _save(self, trial: Any, weights: dict[str, Any]) -> None:
        """The source lies beside the weights, so they still fit after the space or an operation has been edited."""
        torch, trained = require("torch", "torch"), Trained(self.data.classes, self.data.describe_input())
        buffer = io.BytesIO()
        torch.save(weights, buffer)
        write_whole(trial.folder / WEIGHTS_FILE, buffer.getvalue())
        write_whole(trial.folder / OPTIONS_FILE, json.dumps(self.network).encode())
        try:
            source = source_of(self.space, trial.arch, self.network, trained)
        except NetworkError as error:
            warnings.warn(f"the weights are saved, but the network cannot be exported: {error}", stacklevel=1)
        else:
            write_whole(trial.folder / SOURCE_FILE, source.encode())


def _height_and_width(size: Any) -> tuple[int, int]:
    sides = size if isinstance(size, list | tuple) and len(size) == 2 else (size, size)
    height, width = (whole(1, 8192)("image_size", side) for side in sides)
    return height, width
