"""Ask and tell: every change to a study's trials."""

import copy
import json
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from os import PathLike
from typing import Any

import numpy as np

from archscout.errors import Exhausted, LostFunction, SpaceError, StudyError, shown
from archscout.spaces import Space
from archscout.spaces.base import checked_space
from archscout.spaces.checks import plain, whole_number
from archscout.strategies.protocol import Proposal, Strategy
from archscout.strategies.registry import make_strategy
from archscout.study.budget import Budget
from archscout.study.costs import COMPUTABLE, ComputedCosts
from archscout.study.goal import Goal, metric_names, number
from archscout.study.hints import Hints
from archscout.study.record import Record, folder_of, saved_settings
from archscout.study.settings import MAX_EPOCHS, checked_limits, checked_network, checked_schedules
from archscout.study.stopping import should_stop
from archscout.study.transfer import encode_sources, snapshot
from archscout.study.trial import Metrics, Reporter, Trial

_REPORTABLE = ("running", "queued")  # A worker that was taken for dead may still come back with its result.


class StudyCore(Record):
    """A search and its results. With a `path` it is created or reopened there.

    On reopening, the options that are left out stay as saved, except for the strategy.

    Args:
        maximize, minimize: the objectives, each a metric's name or a list of names.
        strategy: a name, `{"name": ..., setting: ...}`, or an object with a `propose` method.
        limits: upper bounds on metrics. `params` and `macs` are computed before training where the space can be built.
        learn_from: earlier studies, or their folders.
        epochs: the full schedule, or a list of short ones and the full one.
        early_stopping: whether `trial.report` may say to stop.
        hints: cheap functions of an architecture, by name, that may tell something of its score; "naswot" and
            "synflow" are built in.
        network: the options of `build`, for computing `params` and `macs`.
        task: a label. A folder saved under another label is refused.
    """

    def __init__(
        self,
        space: Space,
        maximize: str | Sequence[str] | None = None,
        minimize: str | Sequence[str] | None = None,
        strategy: str | Mapping[str, Any] | Strategy = "default",
        path: str | PathLike[str] | None = None,
        seed: int | None = None,
        limits: Mapping[str, float] | None = None,
        learn_from: Sequence[Record | str | PathLike[str]] | None = None,
        *,
        epochs: int | Sequence[int] | None = None,
        early_stopping: bool | None = None,
        hints: Mapping[str, Callable[[Any], float] | str] | Sequence[str] | None = None,
        network: Mapping[str, Any] | None = None,
        task: str | None = None,
    ) -> None:
        self.strategy = make_strategy(strategy)
        self.path = None if path is None else folder_of(path)
        saved = saved_settings(self.path)
        if maximize is None and minimize is None:
            maximize, minimize = saved.maximize, saved.minimize
        goal = Goal(
            metric_names("maximize", maximize), metric_names("minimize", minimize), checked_limits(limits or {})
        )
        options = saved.network if network is None else checked_network(network)
        if hints is not None:
            self._hints = Hints(space, hints, options)
        given = {
            "maximize": goal.maximize,
            "minimize": goal.minimize,
            "strategy": plain(strategy) if isinstance(strategy, str | Mapping) else {"object": type(strategy).__name__},
            "seed": None if seed is None else whole_number("seed", seed, 0, 2**64 - 1),
            "limits": None if limits is None else goal.limits,
            "epochs": None if epochs is None else checked_schedules(epochs),
            "early_stopping": None if early_stopping is None else bool(early_stopping),
            "hints": None if hints is None else self._hints.spec(),
            "network": options,
            "task": plain(task),
        }
        # An impossible rule or limit is refused before anything is written.
        ComputedCosts(checked_space("the space", space), goal, options).require_one_within_limits()
        sources = None if learn_from is None else snapshot(learn_from, space, goal)
        self._create_or_reopen(space, {name: value for name, value in given.items() if value is not None}, sources)
        self._fill_in_costs()

    def _fill_in_costs(self) -> None:
        """Results from before a limit on `params` or `macs` was set are judged by it too."""
        if self.goal.limits.keys().isdisjoint(COMPUTABLE):
            return
        with self._writing() as changed:
            for trial in self._ledger.in_state("complete", "partial"):
                if set(self._costs.names) - trial.metrics.keys() and (costs := self._costs.of(trial.arch)):
                    changed.append(replace(trial, metrics=costs | trial.metrics))

    @cached_property
    def strategy(self) -> Strategy:
        if isinstance(saved := self.settings.strategy, dict) and "object" in saved:
            raise StudyError(
                f"the study's strategy was a {saved['object']} object, which is not saved; expected it to be given "
                "again, as in Study(space, ..., strategy=..., path=...)"
            )
        return make_strategy(saved)

    @cached_property
    def _costs(self) -> ComputedCosts:
        return ComputedCosts(self.space, self.goal, self.settings.network)

    @cached_property
    def _hints(self) -> Hints:
        return Hints(self.space, self.settings.hints, self.settings.network)

    @cached_property
    def _sources(self) -> list[Any]:
        return encode_sources(self._storage.get("sources") or [], self.space)

    @property
    def _full_schedule(self) -> int | None:
        return max(self.settings.epochs, default=None)

    @contextmanager
    def _writing(self) -> Iterator[list[Trial]]:
        """Under the write lock and level with the file, store the trials that are appended to the list."""
        changed: list[Trial] = []
        with self._storage.transaction():
            self._ledger.refresh()
            yield changed
            self._storage.write(changed)
        self._ledger.refresh()

    def _new_trial(self, arch: Any, key: str, offset: int = 0, **fields: Any) -> Trial:
        index, epochs = len(self._ledger.trials) + offset, fields.pop("epochs", self._full_schedule)
        seed = int(np.random.SeedSequence([self.settings.seed, index, 1]).generate_state(1)[0] >> 1)
        return Trial(index, arch, seed, "queued", key=key, epochs=epochs, repeat=self._runs(key, epochs), **fields)

    def _runs(self, key: str, epochs: int | None) -> int:
        return sum(self._ledger.trials[index].epochs == epochs for index in self._ledger.by_key.get(key, ()))

    def ask(self) -> Trial:
        """The next trial: a queued one if there is any, else the strategy's choice. Raises `Exhausted` at the end."""
        trial = self.claim(None, None)
        assert trial is not None
        return trial

    def claim(self, budget: Budget | None, owner: dict[str, Any] | None) -> Trial | None:
        """As `ask`, for a runner: None once the budget is spent, which is checked under the write lock."""
        with self._storage.lock:
            self._ledger.refresh()
            if budget and budget.spent(self._ledger):
                return None
            # Thinking happens outside the lock, and again inside it only if another process asked meanwhile.
            seen, choice = len(self._ledger.trials), None if self._next_queued() else self._propose()
            with self._writing() as changed:
                if budget and budget.spent(self._ledger):
                    return None
                if (trial := self._next_queued()) is None:
                    trial, proposal = choice if choice and seen == len(self._ledger.trials) else self._propose()
                    self._storage.put("memory", plain(dict(proposal.memory)))
                trial = replace(trial, state="running", owner=owner, started=time.time())
                changed.append(trial)
            return replace(copy.deepcopy(self._ledger.trials[trial.id]), reporter=Reporter(self.report, trial.id))

    def _next_queued(self) -> Trial | None:
        queued = self._ledger.in_state("queued")
        return next((trial for trial in queued if not trial.outside and self._costs.within_limits(trial.arch)), None)

    def _propose(self) -> tuple[Trial, Proposal]:
        space, limits = self._costs.space, self._costs.measured_limits
        history = self._ledger.history(
            space,
            list(limits),
            bounds=np.array(list(limits.values()), float),
            schedules=tuple(self.settings.epochs),
            memory=self._storage.get("memory") or {},
            sources=self._sources,
            hints=self._hints if self.settings.hints else None,
        )
        proposal = self.strategy.propose(space, history, 1, np.random.default_rng([self.settings.seed, len(history)]))
        codes = proposal.codes[:1]
        if not len(codes):
            raise Exhausted("the strategy has nothing more to propose")
        trial = self._new_trial(
            space.decode(codes)[0],
            f"{space.keys(codes)[0]:016x}",
            epochs=int((proposal.epochs or [0])[0]) or self._full_schedule,
        )
        if trial.repeat or not space.valid(codes)[0]:
            raise StudyError(f"the strategy proposed {shown(trial.arch)}; expected a valid, untried architecture")
        if proposal.predicted and proposal.predicted[0] is not None:
            trial.predicted = float(proposal.predicted[0]) * self.goal.signs[0]
        return trial, proposal

    def _change(self, which: Trial | int, change: Callable[[Trial], Trial]) -> Trial:
        with self._writing() as changed:
            trial = self.trial(which)
            if trial.state not in _REPORTABLE:
                raise StudyError(f"trial {trial.id} is already {trial.state}, and keeps its result")
            changed.append(change(trial))
        stored = self._ledger.trials[trial.id]
        if isinstance(which, Trial) and which is not trial:
            which.state, which.metrics, which.reason = stored.state, dict(stored.metrics), stored.reason
        return stored

    def tell(self, trial: Trial | int, metrics: Metrics | float | None, *, finished: float | None = None) -> Trial:
        """Record a trial's result. A missing, non-finite or non-numeric objective makes it a failed trial.

        `finished` is when the training ended, if that was not just now.
        """
        if (now := self.trial(trial)).owner is None and now.stopped_at is None:
            self._require_names(metrics)
        read, finished = self.goal.read(metrics), finished or time.time()
        return self._change(trial, lambda t: self._concluded(replace(t, finished=finished), read, metrics is None))

    def _require_names(self, answer: Any) -> None:
        """A good result in the wrong form is refused, since it would be kept as a failed trial for good."""
        if len(self.goal.objectives) == 1 or isinstance(answer, Mapping):
            return
        lacking = number(answer) is not None and set(self.goal.objectives[1:]) - set(self._costs.names)
        if lacking or isinstance(answer, list | tuple):
            raise StudyError(f"got {shown(answer)}; expected a dict with {' and '.join(self.goal.objectives)}")

    def _concluded(self, trial: Trial, metrics: Metrics, silent: bool = False) -> Trial:
        required, trial.state, trial.reason = self.goal.objectives, "complete", None
        if trial.stopped_at is not None:
            metrics = trial.curve[-1][1] | ({} if silent else metrics)
            required, trial.state, trial.reason = required[:1], "partial", f"stopped early at epoch {trial.stopped_at}"
        elif trial.epochs != self._full_schedule:
            trial.state, trial.reason = "partial", f"a short schedule of {trial.epochs} epochs"
        elif trial.origin != "added":
            required = [*required, *self.goal.limits]
        trial.metrics = metrics | {name: v for name, v in self._costs.of(trial.arch).items() if name not in metrics}
        if fault := self.goal.fault(trial.metrics, required):
            trial.state, trial.reason = "failed", fault
            if fault.startswith(tuple(f"{name} is missing" for name in COMPUTABLE)):
                trial.reason += ", or network={...} with the options to build it, so that it is computed"
        return trial

    def fail(self, trial: Trial | int, reason: str | BaseException) -> Trial:
        """Record that a trial gave no result."""
        text = f"{type(reason).__name__}: {reason}" if isinstance(reason, BaseException) else str(reason)
        return self._change(trial, lambda t: replace(t, state="failed", reason=text, finished=time.time()))

    def release(self, trial: Trial | int, owner: dict[str, Any] | None = None) -> None:
        """Put an interrupted trial back, to be asked for again. Nothing happens unless `owner` is running it."""
        with self._writing() as changed:
            if (now := self.trial(trial)).state == "running" and now.owner == owner:
                changed.append(replace(now, state="queued", owner=None, started=None, curve=[], stopped_at=None))

    def report(self, trial: Trial | int, epoch: int, metrics: Metrics | float) -> bool:
        """Record a point of a trial's learning curve, and return whether it should go on."""
        point = whole_number("the epoch", epoch, 0, MAX_EPOCHS), self.goal.read(metrics)

        def extended(trial: Trial) -> Trial:
            trial = replace(trial, curve=[*(p for p in trial.curve if p[0] < point[0]), point])
            stop = self.settings.early_stopping and should_stop(
                trial, self._costs.of(trial.arch), self._ledger, self.goal
            )
            return replace(trial, stopped_at=point[0] if stop else None)

        return self._change(trial, extended).stopped_at is None

    def enqueue(self, arch: Any, *, again: bool = False) -> Trial:
        """Have an architecture trained next. One that has a trial already is left at that, unless `again`."""
        if not self._costs.space.valid(self.space.encode([arch]))[0]:
            raise SpaceError(f"{shown(arch)} is disconnected, or breaks a rule or limit; expected one of the space")
        key = self.space.key(arch)
        with self._writing() as changed:
            trial = self._new_trial(plain(arch), key, origin="enqueued")
            if trial.repeat and not again:
                return next(t for i in self._ledger.by_key[key] if (t := self._ledger.trials[i]).epochs == trial.epochs)
            changed.append(trial)
        return self._ledger.trials[trial.id]

    def enqueue_leaders(self, top: int = 3, runs: int = 3) -> int:
        """Queue what it takes for the `top` networks, or those of the front, to have `runs` trainings each."""
        top, runs = whole_number("top", top, 1, 10**6), whole_number("runs", runs, 2, 10**6)
        with self._writing() as changed:
            for leader in (self.pareto_front if len(self.goal.objectives) > 1 else self.leaders)[:top]:
                for repeat in range(self._runs(leader.key, leader.epochs), runs):
                    trial = self._new_trial(leader.arch, leader.key, len(changed), origin="retrained")
                    changed.append(replace(trial, repeat=repeat))
        return len(changed)

    def add(self, arch: Any, metrics: Metrics | float) -> Trial:
        """Record a result from elsewhere. It informs the search, and does not count against the budget."""
        return self.add_many([arch], [metrics])[0]

    def add_many(
        self, archs: Sequence[Any], results: Sequence[Metrics | float], reasons: Sequence[str | None] | None = None
    ) -> list[Trial]:
        """As `add`, all or nothing. A row that has a reason is recorded as a failure.

        A result that the file held when the study was opened is not added again, so a script can be run twice.
        """
        if len(archs) != len(results):
            raise StudyError(f"got {len(archs)} architectures and {len(results)} results; expected as many of each")
        for result in results:
            self._require_names(result)
        codes = self.space.encode(archs)
        try:
            inside = self.space.valid(codes)
        except LostFunction:
            inside = np.ones(len(codes), bool)
        keys = self.space.keys(codes).tolist()
        rows = zip(plain(list(archs)), keys, inside, results, reasons or [None] * len(codes), strict=True)
        ids, repeats, matched = [], dict[str, int](), Counter[tuple[str, str]]()
        with self._writing() as changed:
            earlier, first = self._added_earlier, len(self._ledger.trials)
            for arch, bits, valid, result, reason in rows:
                key = f"{bits:016x}"
                trial = Trial(first + len(changed), arch, 0, "complete", key=key, origin="added", outside=not valid)
                trial.epochs = self._full_schedule
                self._concluded(trial, self.goal.read(result))
                if reason:
                    trial.state, trial.reason = "failed", reason
                if earlier and matched[mark := _mark(trial)] < len(earlier.get(mark, ())):
                    ids.append(earlier[mark][matched[mark]])
                    matched[mark] += 1
                    continue
                trial.repeat = repeats[key] if key in repeats else self._runs(key, trial.epochs)
                repeats[key] = trial.repeat + 1
                ids.append(trial.id)
                changed.append(trial)
        for mark, count in matched.items():
            del earlier[mark][:count]
        return [self._ledger.trials[index] for index in ids]

    @cached_property
    def _added_earlier(self) -> dict[tuple[str, str], list[int]]:
        earlier = defaultdict(list)
        for trial in self._ledger.trials:
            if trial.origin == "added":
                earlier[_mark(trial)].append(trial.id)
        return earlier


def _mark(trial: Trial) -> tuple[str, str]:
    return trial.key, json.dumps(trial.metrics, sort_keys=True)
