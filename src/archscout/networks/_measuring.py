"""The metrics of a model that need no training."""

import logging
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch import nn

from archscout._typing import Arch
from archscout.errors import ArchscoutError, LostFunction, MissingExtra, shown
from archscout.networks._building import Build, seeded_module, whole_module
from archscout.networks._counting import Weightless, bytes_of, is_weightless, macs_of, params_of, run_on
from archscout.networks._example import Example
from archscout.networks._latency import Stopwatch
from archscout.networks.export._checks import Reference
from archscout.networks.export._program import with_int8_weights

_Ready = tuple[Callable[[], Any], dict[str, float]]
"""A call to time, and the size of the weights that it uses."""
_FIRST_ALLOWANCE = 2**28
"""The numbers that a model's first build may allocate, so that what it loads and keeps for later ones is whole."""
_ALLOWANCE = 2**22
"""Those of later builds. A smaller network is counted faster with its weights than on the meta device."""
_EXPORTS_TRIED = 2
"""An export may take seconds to fail."""
_JITTER = 1e-4
log = logging.getLogger("archscout")


class Meter:
    """Measures the networks of one model."""

    def __init__(self, build: Build, example: Example, runtime: str, int8: bool) -> None:
        self._build = build
        self._example = example
        self._on_onnx = runtime == "onnxruntime"
        self._int8 = int8
        self._allowance = _FIRST_ALLOWANCE
        self._stopwatch = Stopwatch()

    def measure(self, arch: Arch, names: Sequence[str]) -> dict[str, float]:
        """These metrics, and those that come with them for free."""
        measured: dict[str, float] = {}
        if "latency" in names or ("bytes" in names and self._int8):
            measured |= self._on_the_runtime(arch, timed="latency" in names)
        if not measured.keys() >= set(names):
            measured |= self._counted(arch, with_macs="macs" in names)
        return measured

    def check(self, archs: Sequence[Arch]) -> None:
        """Raise the first one's error, unless one of the architectures works."""
        _first_that_works(archs, self._counted)
        if self._on_onnx or self._int8:
            smallest = sorted(archs, key=self._size)[:_EXPORTS_TRIED]
            _first_that_works(smallest, partial(self._on_the_runtime, timed=False))

    def _size(self, arch: Arch) -> float:
        try:
            return self._counted(arch)["params"]
        except ArchscoutError:
            return math.inf

    def _counted(self, arch: Arch, with_macs: bool = False) -> dict[str, float]:
        """Without its large weights, where the user's code allows that."""
        weightless = Weightless(self._allowance)
        self._allowance = _ALLOWANCE
        try:
            with weightless:
                module = seeded_module(self._build, arch, 0, self._example)
            return self._counts(module, arch, with_macs)
        except ArchscoutError:
            if not weightless.was_needed:
                raise
        return self._counts(whole_module(self._build, arch, 0, self._example), arch, with_macs)

    def _counts(self, module: nn.Module, arch: Arch, with_macs: bool) -> dict[str, float]:
        """It is run in any case, so that one which does not take the example is never trained."""
        counts: dict[str, float] = {"params": params_of(module)}
        if not self._int8:
            counts["bytes"] = bytes_of(module)
        with self._running(module, arch) as example:
            if with_macs:
                counts["macs"] = macs_of(module, example)
            else:
                run_on(module, example)
        return counts

    def _on_the_runtime(self, arch: Arch, timed: bool) -> dict[str, float]:
        module = whole_module(self._build, arch, 0, self._example)
        measured = self._counts(module, arch, with_macs=False)
        with self._running(module, arch) as example:
            prepare = self._on_onnxruntime if self._on_onnx else self._on_torch
            call, sizes = prepare(module, example)
            return measured | sizes | ({"latency": self._latency(call, arch)} if timed else {})

    def _on_torch(self, module: nn.Module, example: Example) -> _Ready:
        module = with_int8_weights(module) if self._int8 else module
        return partial(example.call, module), {"bytes": bytes_of(module)}

    def _on_onnxruntime(self, module: nn.Module, example: Example) -> _Ready:
        from archscout.networks.export._onnx import OnnxFile

        with _distinct_weights(module):
            file = OnnxFile.of(module, Reference.of(module, example))
        if not self._int8:
            return file.call_on(example), {}
        file = file.in_int8()
        return file.call_on(example), {"bytes": file.weight_bytes}

    def _latency(self, call: Callable[[], Any], arch: Arch) -> float:
        timing = self._stopwatch.time(call)
        if timing.disturbed:
            log.warning(
                "the latency of %s, %.3g ms, may be up to %.1f times too high, since other work slowed the processor",
                shown(arch),
                timing.milliseconds,
                timing.slowdown,
            )
        return timing.milliseconds

    @contextmanager
    def _running(self, module: nn.Module, arch: Arch) -> Iterator[Example]:
        """In eval mode, on one thread, and drawing none of the user's random numbers. Gives a copy of the example."""
        threads = torch.get_num_threads()
        torch.set_num_threads(1)
        try:
            with torch.random.fork_rng(devices=[]), torch.no_grad(), self._example.tried_on(arch):
                (module if is_weightless(module) else module.cpu()).eval()
                yield self._example.mapped(torch.clone)
        finally:
            torch.set_num_threads(threads)


@contextmanager
def _distinct_weights(module: nn.Module) -> Iterator[None]:
    """The exporter merges weights that are equal, as a new transformer's layers are, and trained ones are not."""
    originals = {weight: weight.data for weight in module.parameters() if weight.is_floating_point()}
    try:
        for weight, values in originals.items():
            weight.data = values + _JITTER * torch.randn_like(values)
        yield
    finally:
        for weight, values in originals.items():
            weight.data = values


def _first_that_works(archs: Sequence[Arch], attempt: Callable[[Arch], object]) -> None:
    errors = []
    for arch in archs:
        try:
            attempt(arch)
            return
        except LostFunction, MissingExtra:
            raise
        except ArchscoutError as error:
            errors.append(error)
    if errors:
        raise errors[0]
