"""From settings to a study and its training."""

import inspect
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from archscout.config.code import import_path, load_function, note_code_folder
from archscout.config.schema import TOP_LEVEL, checked
from archscout.config.source import ConfigError, Fault, Source
from archscout.config.space import SpaceReader
from archscout.errors import SpaceError, StudyError, unknown
from archscout.facade import Study
from archscout.runners.command import Command
from archscout.runners.loop import Crew
from archscout.runners.shift import log
from archscout.spaces import Space
from archscout.spaces.base import Where
from archscout.study.budget import Budget
from archscout.study.costs import COMPUTABLE
from archscout.study.hints import BUILT_IN
from archscout.study.record import Record, folder_of
from archscout.study.storage import FILE_NAME, Storage

if TYPE_CHECKING:
    from archscout.benchmarks.table import Benchmark

BENCHMARK_BUDGET = 50
_NOT_THE_TASK = ("device", "epochs", "measure_latency", "ops", "save_weights")
_OFFICIAL_NETWORKS: dict[str, dict[str, Any]] = {
    "nb201/cifar100": {"classes": 100},
    "nb201/imagenet16": {"classes": 120, "input_shape": [3, 16, 16]},
}
_MERGED = ("limits", "hints", "retrain")


def read_search(path: str | PathLike[str]) -> "Search":
    """The search that a search.toml declares. No data is loaded, and none of the user's code is imported."""
    return Search(Source(Path(path).expanduser()))


class Search:
    """A file's settings, with `overrides` on top. Paths are relative to the file, and those in `overrides` absolute."""

    def __init__(
        self, source: Source | None, overrides: Mapping[str, Any] | None = None, rules: Sequence[str] = ()
    ) -> None:
        self._source, self._overrides = source, dict(overrides or {})
        self.folder = source.path.absolute().parent if source else Path.cwd()
        table = dict(source.table if source else {})
        for key, value in self._overrides.items():
            table[key] = table[key] | value if key in _MERGED and isinstance(table.get(key), dict) else value
        with self._located():
            self.settings = settings = checked(table)
            self.benchmark = self._load_benchmark()
            if settings.space is None and not self.benchmark:
                raise Fault((), "there is no [space]; expected one, as `archscout init` writes it")
            self._spaces = SpaceReader(self.folder)
            self.space: Space = self._spaces.restricted(self._declared_space(), list(rules), ("--where",))
            self.direction: dict[str, Any] = {"maximize": settings.maximize, "minimize": settings.minimize}
            """The objectives, as `Study` takes them."""
            if self.benchmark:
                self._fit_benchmark(self.benchmark)
            elif not settings.maximize and not settings.minimize:
                raise Fault((), 'there is no objective; expected maximize = "accuracy" or the like, at the top')
        out = settings.out or (f"runs/{source.path.stem}" if source else None)
        self.out = None if out is None else self._path(out)
        """The study's folder."""

    @contextmanager
    def _located(self) -> Iterator[None]:
        try:
            yield
        except Fault as fault:
            if self._source and not (fault.place and fault.place[0] in (*self._overrides, "--where")):
                raise self._source.error(fault) from None
            raise ConfigError(fault.problem) from None

    def _path(self, path: str) -> Path:
        return self.folder / Path(path).expanduser()

    def _load_benchmark(self) -> "Benchmark | None":
        if not self.settings.train or self.settings.train.benchmark is None:
            return None
        from archscout.benchmarks.catalog import load

        return load(self.settings.train.benchmark)

    def _declared_space(self) -> Space:
        given = self.settings.space or {}
        if self.benchmark and isinstance(given, dict) and given.keys() <= {"where"}:
            return self._spaces.restricted(self.benchmark.space, given.get("where", []), ("space", "where"))
        return self._spaces.read(given)

    def _fit_benchmark(self, benchmark: "Benchmark") -> None:
        settings, known = self.settings, [*benchmark.metrics, *COMPUTABLE]
        for key in ("maximize", "minimize", "limits"):
            if stray := next((name for name in getattr(settings, key) or () if name not in known), None):
                raise Fault((key,), unknown(f"metric of {benchmark.name}", stray, known))
        for key in ("epochs", "epoch_budget"):
            if getattr(settings, key) is not None:
                raise Fault((key,), f"{key} is set, and {benchmark.name} answers with final results; expected none")
        if benchmark.objective not in [*settings.maximize, *settings.minimize]:
            side = next(iter(benchmark.direction))
            self.direction[side] = [benchmark.objective, *self.direction[side]]
        settings.network = settings.network or _OFFICIAL_NETWORKS.get(benchmark.name)
        if not self.budget:
            settings.budget = BENCHMARK_BUDGET

    @property
    def budget(self) -> Budget | None:
        amounts = self.settings.budget, self.settings.epoch_budget, self.settings.time_budget
        return None if amounts == (None, None, None) else Budget(*amounts)

    def run_options(self) -> dict[str, Any]:
        """The arguments that `Study.run` and `Study.retrain` share, checked."""
        settings = self.settings
        options = settings.model_dump(include={"workers", "trial_timeout", "lease", "runner"}, exclude_none=True)
        if settings.runner == "ray":
            options |= settings.ray.model_dump(exclude={"address"})
            os.environ.update({"RAY_ADDRESS": settings.ray.address} if settings.ray.address else {})
        if not self.benchmark:
            options.setdefault("runner", "processes")
        Crew(**options)
        return options

    @cached_property
    def train(self) -> Any:
        """The function of a trial."""
        with self._located():
            if not (train := self.settings.train):
                raise Fault((), "there is no [train] with images, a function or a command; expected one, to search")
            if train.function is not None:
                place = "train", "function"
                return load_function(import_path(train.function, self.folder, place), place)
            if train.command is not None:
                try:
                    return Command(train.command, self.folder)
                except StudyError as error:
                    raise Fault(("train", "command"), str(error)) from None
            return self.benchmark or self._image_trainer(str(train.images), dict(train.model_extra or {}))

    def _image_trainer(self, images: str, options: dict[str, Any]) -> Any:
        from archscout.networks.options import OPTIONS
        from archscout.networks.recipe import RECIPE
        from archscout.networks.training import ImageTrainer

        known = [*list(inspect.signature(ImageTrainer).parameters)[2:-1], *RECIPE, *OPTIONS]
        if stray := next((key for key in options if key not in known), None):
            raise Fault.unknown_key(("train", stray), ["images", *known], TOP_LEVEL)
        return ImageTrainer(self.space, self._path(images), **self._network() | options)

    def _network(self) -> dict[str, Any]:
        if not (network := dict(self.settings.network or {})):
            return network
        from archscout.networks.options import OPTIONS

        if stray := next((key for key in network if key not in OPTIONS), None):
            raise Fault.unknown_key(("network", stray), OPTIONS)
        if isinstance(ops := network.get("ops"), dict):
            network["ops"] = {name: import_path(op, self.folder, ("network", "ops", name)) for name, op in ops.items()}
        return network

    def open_study(self, out: str | PathLike[str] | None = None) -> Study:
        """Create or reopen the study, and queue its baselines."""
        settings, path = self.settings, self.out if out is None else folder_of(out)
        saved = Record.open(path) if path and _holds_a_study(path) else None
        images = settings.train.images if settings.train else None
        task = settings.task or self._task()
        if saved:
            self._require_the_same(saved, task)
        with self._located():
            for rule, place in self._spaces.rules:
                load_function(rule, place)
            hints = settings.hints and {name: self._hint(name, hint) for name, hint in settings.hints.items()}
            self._check_baselines()
            network = self.train.network if images else self._network() or None
        options: dict[str, Any] = {
            "strategy": settings.strategy,
            "limits": settings.limits,
            "learn_from": [self._path(source) for source in settings.learn_from or ()] or None,
            "epochs": settings.epochs,
            "early_stopping": settings.early_stopping,
            "hints": hints,
            "network": network,
        }
        options = self._defaults(saved) | {name: value for name, value in options.items() if value is not None}
        study = Study(self.space, **self.direction, path=path, seed=settings.seed, task=task, **options)
        if study.path and (self._spaces.rules or hints):
            note_code_folder(study.path, self.folder)
        for arch in settings.enqueue:
            study.enqueue(arch)
        if saved and (dropped := _rules(saved.space) - _rules(self.space)):
            log.warning("the folder's rule %s is not given now, and no longer applies", ", ".join(sorted(dropped)))
        return study

    def _task(self) -> str | None:
        """What makes results comparable, as far as it can be known."""
        if not (train := self.settings.train) or train.images is None:
            return self.benchmark.name if self.benchmark else None
        options = (self.settings.network or {}) | (train.model_extra or {})
        shaping = ", ".join(f"{key}={value}" for key, value in sorted(options.items()) if key not in _NOT_THE_TASK)
        return f"images in {Path(train.images).name}" + (f" ({shaping})" if shaping else "")

    def _defaults(self, saved: Record | None) -> dict[str, Any]:
        """A file says everything, so a key that is removed from it is undone. Options alone change what they name."""
        if self._source:
            return {"limits": {}, "learn_from": [], "hints": {}, "network": {}, "early_stopping": True}
        return {"strategy": saved.settings.strategy} if saved else {}

    def _require_the_same(self, saved: Record, task: str | None) -> None:
        seed, was = self.settings.seed, saved.settings
        if was.task is not None and was.task != task:
            raise StudyError(
                f"{saved.path} holds another study: its task is {was.task!r}, not "
                f"{repr(task) if task else 'this training'}; expected the same, or a new folder"
                + (" (or, if their results are comparable, the former as `task`)" if not self.benchmark else "")
            )
        if seed is not None and seed != was.seed:
            raise StudyError(
                f"{saved.path} was started with the seed {was.seed}, not {seed}; expected it, or a new folder"
            )

    def _hint(self, name: str, reference: str) -> str:
        if reference in BUILT_IN:
            return reference
        if ":" not in reference:
            raise Fault(("hints", name), unknown("hint", reference, [*BUILT_IN, "file.py:function"]))
        load_function(path := import_path(reference, self.folder, ("hints", name)), ("hints", name))
        return path

    def _check_baselines(self) -> None:
        for index, arch in enumerate(self.settings.enqueue):
            try:
                self.space.encode([arch])
            except SpaceError as error:
                raise Fault(("enqueue",), f"enqueue[{index}]: {error}") from None


def _holds_a_study(folder: Path) -> bool:
    """An empty file is one that another process is just creating, or was killed creating."""
    return (folder / FILE_NAME).is_file() and not Storage(folder, create=True).is_new()


def _rules(space: Space) -> set[str]:
    return {space.rule.name, *_rules(space.base)} if isinstance(space, Where) else set()
