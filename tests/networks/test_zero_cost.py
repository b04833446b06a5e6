import math

import numpy as np
import pyarrow.parquet as pq
import pytest
from scipy.stats import kendalltau
from support import shared

import archscout as nas
from archscout.networks.zero_cost import Naswot, SynFlow

pytestmark = pytest.mark.usefixtures("torch")
PERCEPTRON = nas.Chain(nas.Int(1, 64), (1, 2))


def seeded_build(torch, arch, **options):
    with torch.random.fork_rng():
        torch.manual_seed(0)
        return nas.build(PERCEPTRON, arch, **options)


@pytest.mark.parametrize(("kind", "column"), [(Naswot, "naswot"), (SynFlow, "logsynflow")])
def test_they_rank_cells_as_the_published_scores_do(kind, column):
    table = pq.read_table(shared("data/nb201.parquet")).take(np.arange(0, 15_625, 300)).to_pydict()
    assert kendalltau(list(map(kind(nas.EdgeCell()), table["arch"])), table[column])[0] > 0.7


def test_naswot_is_the_log_determinant_of_agreement(torch):
    inputs = np.random.default_rng(0).standard_normal((5, 4), np.float32)
    codes = (seeded_build(torch, [40], input_shape=4).layers[0][0](torch.tensor(inputs)) > 0).numpy()
    agreement = (codes[:, None] == codes).sum(axis=2)
    assert Naswot(PERCEPTRON, inputs=inputs)([40]) == pytest.approx(np.linalg.slogdet(agreement)[1])
    assert Naswot(PERCEPTRON, inputs=inputs[[0, 0]])([40]) == -math.inf


def test_synflow_is_the_log_of_the_flow_through_all_paths(torch):
    first, bias, last, _ = (p.detach().abs().double() for p in seeded_build(torch, [7], input_shape=4).parameters())
    flow = (last @ first).sum() + (last @ (first.sum(1) + bias)).sum()
    assert SynFlow(PERCEPTRON, input_shape=4)([7]) == pytest.approx(math.log(flow))
    assert SynFlow(nas.EdgeCell(2))("|none~0|") == -math.inf


@pytest.mark.parametrize("kind", [Naswot, SynFlow])
def test_a_score_repeats_and_follows_a_searched_size(torch, kind):
    space, state = nas.Product(cell=nas.EdgeCell(2), depth=nas.Int(1, 3)), torch.get_rng_state()
    score = kind(space, width=4, input_shape=[1, 224, 224], dropout=0.5, normalize=True)
    shallow, deep = ({"cell": "|nor_conv_3x3~0|", "depth": depth} for depth in (1, 3))
    assert score(shallow) == score(shallow) < score(deep)
    assert torch.equal(state, torch.get_rng_state())
