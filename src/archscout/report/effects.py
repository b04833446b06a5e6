"""Which traits go with a better score, the others being equal."""

from dataclasses import dataclass
from itertools import islice

import numpy as np
from scipy.special import stdtrit

from archscout.arrays import Array, Codes
from archscout.exchange.summary import figure
from archscout.report.traits import Trait, traits_of
from archscout.spaces import Space

MIN_NETWORKS = 12
_MOST_TRAITS, _MOST_EFFECTS, _FEWEST_EACH_WAY = 4000, 8, 3
_FALSE_ALARMS = 0.05


@dataclass(frozen=True)
class Effect:
    trait: str
    change: float
    """In the metric's own units."""
    margin: float
    """Half the width of its 95% interval."""
    helps: bool
    having: int
    """How many of the networks have the trait."""

    def sentence(self, metric: str) -> str:
        size = f"{figure(abs(self.change), 2)} {'higher' if self.change > 0 else 'lower'}"
        return f"With {self.trait}, {metric} is about {size}."


def effects(space: Space, codes: Codes, scores: Array, sign: int) -> list[Effect]:
    """Forward selection in a linear model. A trait enters only if it beats what chance gives the best of so many.

    Scores are clipped at Tukey's outer fences first, since a few collapsed networks would otherwise explain all.
    """
    n = len(scores)
    if n < MIN_NETWORKS or not np.ptp(scores):
        return []
    traits = _distinct(list(islice(traits_of(space, codes), _MOST_TRAITS)), n)
    if not traits:
        return []
    low, high = np.quantile(scores, [0.25, 0.75])
    y = np.clip(scores, low - 3 * (high - low), high + 3 * (high - low)) if high > low else scores
    x = np.column_stack([trait.has for trait in traits]).astype(float)
    chosen = _select(x, y)
    design = np.column_stack([np.ones(n), x[:, chosen]])
    inverse = np.linalg.pinv(design.T @ design)
    weights, freedom = inverse @ design.T @ y, n - design.shape[1]
    margins = stdtrit(freedom, 0.975) * np.sqrt(np.diag(inverse) * np.sum((y - design @ weights) ** 2) / freedom)
    found = [
        Effect(traits[column].words, float(change), float(margin), bool(change * sign > 0), int(x[:, column].sum()))
        for column, change, margin in zip(chosen, weights[1:], margins[1:], strict=True)
        if abs(change) > max(margin, 1e-9 * np.ptp(y))  # A later trait can explain an earlier one away.
    ]
    return sorted(found, key=lambda effect: -abs(effect.change))


def _distinct(traits: list[Trait], n: int) -> list[Trait]:
    """Without those that are rare, or that split the networks as an earlier one does."""
    kept: dict[bytes, Trait] = {}
    for trait in traits:
        if _FEWEST_EACH_WAY <= trait.has.sum() <= n - _FEWEST_EACH_WAY:
            kept.setdefault(np.packbits(trait.has ^ trait.has[0]).tobytes(), trait)
    return list(kept.values())


def _select(x: Array, y: Array) -> list[int]:
    x, y = x - x.mean(axis=0), (y - y.mean()) / y.std()
    chosen: list[int] = []
    while len(chosen) < min(_MOST_EFFECTS, len(y) // 5) and y @ y > 1e-12:
        norms = np.einsum("ij,ij->j", x, x)
        gains = np.where(norms > 0.5, (y @ x) ** 2 / np.maximum(norms, 0.5), 0)
        best, freedom = int(np.argmax(gains >= gains.max() * (1 - 1e-9))), len(y) - len(chosen) - 2
        needed = stdtrit(freedom, 1 - _FALSE_ALARMS / 2 / x.shape[1]) ** 2
        if gains[best] * freedom <= needed * max(y @ y - gains[best], 0):
            break
        chosen.append(best)
        unit = x[:, best] / np.sqrt(norms[best])
        x, y = x - np.outer(unit, unit @ x), y - unit * (unit @ y)
    return chosen
