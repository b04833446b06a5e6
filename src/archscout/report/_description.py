"""What a chart shows, as plain data. Matplotlib draws it for Python, and the page's script for a browser."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from archscout._arrays import Array

type Mark = Literal["dots", "large dots", "rings", "diamonds", "ticks", "line", "thin line", "rule"]
"""Ticks stand at the foot of a panel and have no `y`. A rule crosses the panel at its one `x`, or its one `y`."""

COLOURS = {
    "blue": ("#2563b8", "#6ea8fe"),
    "orange": ("#d9730d", "#f5a14b"),
    "green": ("#2f8f5b", "#5cc98f"),
    "red": ("#c8402f", "#f47f70"),
    "purple": ("#8064d6", "#b39df5"),
    "teal": ("#1d8a99", "#55c8d8"),
    "pink": ("#c94f92", "#ee8cc0"),
    "grey": ("#8793a0", "#8793a0"),
    "pale": ("#dde2e7", "#39424d"),
}
"""On a light ground and on a dark one."""
SHADES = ("#46327e", "#3d4e8a", "#32658e", "#277c8e", "#1f938c", "#28ab80", "#54c168", "#95d340", "#dde318")
"""From the worst score to the best, after the viridis colour map."""

MOST_DOTS = 20_000
_LOG_RATIO = 10
"""Values that span less than this factor read as well on a linear axis."""
_CROWDED = 0.2
"""If half of the values lie in this lowest share of a linear axis, it hides their differences."""
_FEWEST_TO_JUDGE = 8
_DIGITS = 5
_MOST_DECIMALS = 15


@dataclass(frozen=True)
class Axis:
    """`names` label the places 1, 2, ... from the top. An axis without a label is not drawn."""

    label: str = ""
    log: bool = False
    whole: bool = False
    names: Sequence[str] = ()


@dataclass(frozen=True)
class Series:
    """Points of one look. `trials` gives the trial of each point, and `shades` its index into SHADES."""

    mark: Mark
    colour: str
    label: str
    x: Sequence[float] | Array = ()
    y: Sequence[float] | Array = ()
    trials: Sequence[int] | Array = ()
    shades: Sequence[int] | Array = ()


@dataclass(frozen=True)
class Panel:
    """One pair of axes. `shading` is what the shades stand for, then the words for the first and for the last."""

    x: Axis
    y: Axis
    series: list[Series] = field(default_factory=list)
    shading: Sequence[str] = ()

    def add_points(self, mark: Mark, colour: str, label: str, rows: Array, **columns: Array) -> None:
        """The `rows` of the columns that have a place on the axes; of very many, a sample."""
        for name in columns.keys() & {"x", "y"}:
            rows = rows & np.isfinite(columns[name])
        kept = np.flatnonzero(rows)
        if len(kept) > MOST_DOTS:
            kept = np.sort(np.random.default_rng(0).choice(kept, MOST_DOTS, replace=False))
        if len(kept):
            self.series.append(Series(mark, colour, label, **{name: all_[kept] for name, all_ in columns.items()}))

    def add_steps(self, colour: str, label: str, x: Array, y: Array, trials: Array, end: float) -> None:
        """A line that keeps each level until the next, and the last until `end`."""
        if len(x):
            corners = np.append(np.repeat(x, 2)[1:], end)
            self.series.append(Series("line", colour, label, corners, np.repeat(y, 2), np.repeat(trials, 2)))

    def as_dict(self) -> dict[str, Any]:
        """For JSON, with places rounded to far less than a pixel, which keeps the page small."""

        def rounded(name: str, axis: Axis) -> list[list[float]]:
            lists = [np.asarray(getattr(series, name)) for series in self.series]
            values = np.concatenate([[], *lists])
            extent = values.min() if axis.log else np.ptp(values) if len(values) else 0
            decimals = _DIGITS - int(np.log10(extent)) if extent else -1
            return [(each.round(decimals) if 0 <= decimals <= _MOST_DECIMALS else each).tolist() for each in lists]

        def plain(series: Series, x: list[float], y: list[float]) -> dict[str, Any]:
            indices = {name: np.asarray(getattr(series, name)).tolist() for name in ("trials", "shades")}
            return vars(series) | indices | {"x": x, "y": y}

        series = list(map(plain, self.series, rounded("x", self.x), rounded("y", self.y), strict=True))
        return vars(self) | {"x": vars(self.x), "y": vars(self.y), "series": series}


def axis_for(label: str, values: Array, sign: int) -> Axis:
    """Logarithmic where positive values span powers of ten, and the small ones are the good ones or the many."""
    values = values[np.isfinite(values)]
    if not len(values) or values.min() <= 0 or values.max() < _LOG_RATIO * values.min():
        return Axis(label)
    return Axis(label, log=bool(sign < 0 or np.median(values) - values.min() < _CROWDED * np.ptp(values)))


def within_view(values: Array, axis: Axis, sign: int, keep: Array | None = None, judged: Array | None = None) -> Array:
    """Collapsed networks are moved to the edge, so that they do not flatten the differences that matter.

    The edge is set by the rows in `judged`, and leaves the values in `keep` in view.
    """

    def merit(values: Array) -> Array:
        return sign * (np.log(values) if axis.log else values)

    merits = merit(values)
    typical = merits if judged is None else merits[judged]
    if np.isfinite(typical).sum() < _FEWEST_TO_JUDGE:
        return values
    low, best = np.nanquantile(typical, [0.2, 1])
    edge = min([low - 1.5 * (best - low), *(merit(keep) if keep is not None else ())])
    if best == low or np.nanmin(merits) >= edge - (best - edge) / 2:
        return values
    return np.where(merits < edge, np.exp(sign * edge) if axis.log else sign * edge, values)
