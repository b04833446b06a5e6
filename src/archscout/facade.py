"""The `Study` that users hold: the core, joined to the layers above it."""

from collections.abc import Callable
from dataclasses import dataclass
from os import PathLike
from typing import Any, Unpack

from archscout.runners.loop import Crew, RunOptions, run_trials
from archscout.runners.outcome import Train
from archscout.runners.shift import Ending
from archscout.study.budget import Budget
from archscout.study.ledger import Ledger
from archscout.study.study import StudyCore
from archscout.study.trial import Network


@dataclass(frozen=True)
class _Until(Budget):
    done: Callable[[], bool] = bool

    def __post_init__(self) -> None:
        pass

    def spent(self, ledger: Ledger) -> bool:
        return self.done()


class Study(StudyCore):
    __doc__ = StudyCore.__doc__

    def run(
        self,
        train: Train,
        budget: int | None = None,
        workers: int = 1,
        trial_timeout: float | None = None,
        *,
        epoch_budget: int | None = None,
        time_budget: float | None = None,
        **options: Unpack[RunOptions],
    ) -> Ending:
        """Train until the study's total reaches a budget, or no network is left. The same call resumes.

        Args:
            train: a function of a trial that returns its metrics, or a `Command`.
            budget, epoch_budget, time_budget: trainings, epochs and seconds. No trial starts once any is reached.
            workers: how many trials run at once.
            trial_timeout: the seconds after which a trial is failed, and its processes are ended.
            runner: "inline", "processes" or "ray". One worker without a time limit runs inline, the rest in processes.
            gpus_per_worker, cpus_per_worker: what a worker asks Ray for.
            lease: the seconds of silence after which other runs on the same folder take this one for dead.
            progress: whether to print a line for each trial.
            on_finish: called in this process with each trial that ends.

        Returns:
            Why it ended: "budget" or "exhausted".

        Raises:
            TrainingError: if the first few trials all fail. It shows the training's own traceback.
        """
        return run_trials(
            self, train, Budget(budget, epoch_budget, time_budget), Crew(workers, trial_timeout, **options)
        )

    def retrain(
        self,
        train: Train,
        top: int = 3,
        runs: int = 3,
        workers: int = 1,
        trial_timeout: float | None = None,
        **options: Unpack[RunOptions],
    ) -> list[Network]:
        """Train the `top` networks with new seeds until each has `runs` trainings. The same call resumes.

        Returns the retrained networks, best first, with their means and spreads; `best` then goes by the mean.
        The other arguments are those of `run`.
        """
        crew = Crew(workers, trial_timeout, **options)
        # Half-finished means would pick other leaders than the interrupted call did.
        if not any(t.origin == "retrained" and not t.outside for t in self.trials_in("queued", "running")):
            self.enqueue_leaders(top, runs)
        run_trials(self, train, _Until(done=lambda: self._next_queued() is None), crew)
        return [network for network in self.leaders if network.runs > 1]

    def to_frame(self) -> Any:
        """A pandas DataFrame with a row for each trial."""
        from archscout.exchange.tables import to_frame

        return to_frame(self)

    def to_csv(self, path: str | PathLike[str] | None = None) -> str:
        """Every trial as CSV, also written to `path` if there is one."""
        from archscout.exchange.tables import to_csv

        return to_csv(self, path)

    def to_json(self, path: str | PathLike[str] | None = None) -> str:
        """The best, the front and every trial as JSON, also written to `path` if there is one."""
        from archscout.exchange.tables import to_json

        return to_json(self, path)

    def plot(self, name: str = "progress") -> Any:
        """One of the report's charts, as a Matplotlib figure."""
        from archscout.report import plot

        return plot(self, name)

    def write_report(self, path: str | PathLike[str]) -> None:
        """Write the report: one HTML file that needs no network."""
        from archscout.report import write_report

        write_report(self, path)

    def _repr_html_(self) -> str:
        from archscout.report import study_html

        return study_html(self)
