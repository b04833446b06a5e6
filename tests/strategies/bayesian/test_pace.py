"""The shape of a curve, whatever its units and however often it is reported."""

import numpy as np
import pytest

from archscout.strategies.bayesian import SearchConfig
from archscout.strategies.bayesian._pace import Progress, may_start_slowly


@pytest.mark.parametrize(
    ("shape", "goes_on"),
    [(np.zeros_like, False), (np.sqrt, False), (np.positive, False), (np.negative, False), (np.square, True)],
)
def test_only_a_curve_that_bends_upwards_goes_on_when_the_best_is_out_of_reach(shape, goes_on):
    rng = np.random.default_rng(0)
    for reports in range(3, 200):
        shares = np.linspace(0.02, 0.4, reports)
        level, unit = rng.normal(), 10 ** rng.uniform(-3, 3)
        curve = Progress(shares, unit * (level + shape(shares)))
        assert may_start_slowly(curve, [], unit * (level + 9), SearchConfig()) == goes_on
