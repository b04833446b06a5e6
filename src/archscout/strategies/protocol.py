"""What a strategy is given, and what it gives back."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from archscout._arrays import Array, Codes, Keys, Mask, Rng, locate
from archscout._pareto import domination_counts
from archscout.errors import Exhausted
from archscout.spaces import Space

PENDING, COMPLETE, PARTIAL, FAILED = range(4)


@dataclass(frozen=True, eq=False)
class Source:
    """An earlier study's results, in the codes of this space. Higher scores are better."""

    codes: Codes
    scores: Array


class CandidateScreen(Protocol):
    def __call__(
        self, history: History, codes: Codes, gains: Array, gain: Callable[[Codes], Array], must_climb: bool, rng: Rng
    ) -> tuple[Codes, Array]:
        """Of candidates with their log `gains`, the best that passes the rules and limits, and lesser ones that may.

        It climbs on `gain` within what passes if it must, or if no candidate passes. It may raise `Exhausted`.
        """


@dataclass(frozen=True)
class Spending:
    """What the trials of a history have cost, and how more may be spent. By default nothing is known of that."""

    stops: bool = False
    """Whether the study stops trials by their curves."""
    takes_up: bool = False
    """Whether a network whose trials are all partial may be proposed again, for the same schedule too."""
    counts_trainings: bool = False
    """Whether the budget is a number of trainings, however short they are."""
    metric: str = ""
    """The study's `budget_metric`, if it has one."""
    seconds_left: float | None = None
    """Of a budget of time."""
    table: Array = field(default_factory=lambda: np.empty((0, 4)))
    """For each trial, what the four methods give."""

    def _column(self, column: int, rows: Array) -> Array:
        return np.append(self.table[:, column], np.nan)[np.minimum(rows, len(self.table))]

    def costs(self, rows: Array) -> Array:
        """The `metric` of these trials, or NaN."""
        return self._column(0, rows)

    def seconds(self, rows: Array) -> Array:
        """How long they took, or NaN."""
        return self._column(1, rows)

    def resumed_at(self, rows: Array) -> Array:
        """The epochs that they had from an earlier trial's checkpoint."""
        return np.nan_to_num(self._column(2, rows))

    def has_checkpoint(self, rows: Array) -> Mask:
        return self._column(3, rows) == 1


@dataclass(frozen=True)
class History:
    """The trials so far, oldest first. It holds the objectives and the limited metrics, and no other metric."""

    codes: Codes
    keys: Keys
    """0 for a trial outside the space, since its network may have another spelling that is inside."""
    status: Array
    """(n,) PENDING, COMPLETE, PARTIAL or FAILED."""
    scores: Array
    """(n, objectives), signed so that higher is better; NaN where there is none."""
    measured: Array
    """(n, limits): the metrics that `bounds` limits from above."""
    epochs: Array
    """(n,) the schedule asked for, or 0."""
    curves: Sequence[Mapping[float, float]]
    """For each trial, its first objective by reported epoch, signed like `scores`."""
    bounds: Array = field(default_factory=lambda: np.empty(0))
    schedules: tuple[int, ...] = ()
    """The numbers of epochs that may be asked for, rising; the last is the full one."""
    memory: Mapping[str, Any] = field(default_factory=dict)
    """What the previous proposal carried over."""
    sources: Sequence[Source] = ()
    hints: Callable[[Codes], Array] | None = None
    """The user's cheap scores of a batch, as (n, hints)."""
    enqueued: Sequence[int] = ()
    """The rows that the user asked for, such as a baseline."""
    screen: CandidateScreen | None = None
    """Only for a strategy whose `screens` is true. Its space then has neither the outer rules nor the limits."""
    spending: Spending = field(default_factory=Spending)

    def __len__(self) -> int:
        return len(self.keys)

    @property
    def full_schedule(self) -> int:
        """What `epochs` holds for a full training."""
        return max(self.schedules, default=0)

    @cached_property
    def _sorted_keys(self) -> Keys:
        return np.sort(self.keys)

    def tried(self, keys: Keys) -> Mask:
        """Which of these networks have a trial already, finished or not."""
        return locate(self._sorted_keys, keys) >= 0

    def results(self) -> tuple[Codes, Array]:
        """The complete trials with one score each, higher being better, for strategies that know of only one.

        With several objectives or measured limits, the score orders by limits met, then by Pareto dominance.
        """
        done = self.status == COMPLETE
        scores = self.scores[done]
        fitness = scores[:, 0] if scores.shape[1] == 1 else -domination_counts(scores).astype(float)
        broken = ~(self.measured[done] <= self.bounds).all(axis=1)
        if broken.any():
            fitness = fitness - broken * (np.ptp(fitness) * 1.01 or 1.0)
        return self.codes[done], fitness

    def after(self, space: Space, proposal: Proposal) -> History:
        """This history once a proposal has been handed out."""
        n = len(proposal.codes)
        return replace(
            self,
            codes=np.vstack([self.codes, proposal.codes]),
            keys=np.append(self.keys, space.keys(proposal.codes)),
            status=np.append(self.status, np.full(n, PENDING)),
            scores=np.vstack([self.scores, np.full((n, self.scores.shape[1]), np.nan)]),
            measured=np.vstack([self.measured, np.full((n, len(self.bounds)), np.nan)]),
            epochs=np.append(self.epochs, proposal.epochs or [self.full_schedule] * n),
            curves=[*self.curves, *[{}] * n],
            memory=proposal.memory,
        )


@dataclass(frozen=True)
class Proposal:
    """What a strategy answers. Only `codes` is needed."""

    codes: Codes
    """Valid networks that have no trial yet, or only partial ones. One that was stopped early is taken up again."""
    memory: Mapping[str, Any] = field(default_factory=dict)
    """Small plain data for the next call. It is saved with the study, and dropped when the space is edited."""
    predicted: Sequence[float | None] = ()
    """Optional, for each row: the first objective's expected value, signed like `History.scores`."""
    epochs: Sequence[int] = ()
    """Optional, for each row: one of `History.schedules`. The full schedule is the default."""


class Strategy(Protocol):
    """Any object with this method can be given to a study as its `strategy`.

    Examples:
        >>> import archscout as nas
        >>> from archscout.strategies import Proposal, fresh
        >>> class Random:
        ...     def propose(self, space, history, n, rng):
        ...         return Proposal(fresh(space, history, n, rng))
        >>> nas.Study(nas.Int(1, 3), maximize="score", strategy=Random()).ask().arch in (1, 2, 3)
        True
    """

    def propose(self, space: Space, history: History, n: int, rng: Rng) -> Proposal:
        """Up to `n` architectures to train next, or `Exhausted`. The answer depends on the arguments alone.

        Args:
            space: The space of the search.
            history: The trials so far, and what the last proposal asked to remember.
            n: The most to propose.
            rng: The only source of chance, so that a seed repeats a search.
        """


class OneAtATime(ABC):
    """A strategy whose batch is a run of single choices, each made with the earlier ones pending."""

    @abstractmethod
    def choose(self, space: Space, history: History, rng: Rng) -> Proposal:
        """A proposal of one row, or `Exhausted`."""

    def propose(self, space: Space, history: History, n: int, rng: Rng) -> Proposal:
        """Up to `n` architectures, from as many calls of `choose`."""
        choices = [self.choose(space, history, rng)]
        while len(choices) < n:
            history = history.after(space, choices[-1])
            try:
                choices.append(self.choose(space, history, rng))
            except Exhausted:
                break
        return Proposal(
            np.vstack([choice.codes for choice in choices]),
            choices[-1].memory,
            [(choice.predicted or [None])[0] for choice in choices],
            [(choice.epochs or [history.full_schedule])[0] for choice in choices],
        )
