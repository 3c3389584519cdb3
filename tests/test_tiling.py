"""Large transposed operands, which the CPU walks tile by tile."""

import numpy as np
import pytest
from helpers import assert_fuses_exactly, assert_same

import tiops

pytestmark = pytest.mark.cpu_only


@pytest.mark.parametrize("shape", [(256, 512), (301, 277), (40_000, 17), (35, 41, 67)])
def test_every_element_is_visited_once(shape):
    x = np.random.default_rng(0).integers(0, 2**20, shape).astype(np.float32)
    assert_same(tiops.asarray(x.T[::-1]) * 2, x.T[::-1] * 2)
    target = tiops.to_tensor(x).T
    target += x.T.copy()
    assert_same(target, x.T * 2)


def test_random_numbers_keep_their_places():
    p = np.random.default_rng(0).random((301, 277), np.float32).T
    draws = []
    for layout in p, p.copy():
        tiops.seed(1)
        draws.append(tiops.bernoulli(layout))
    assert_same(*draws)
    assert_fuses_exactly(lambda p: p + tiops.rand(p.shape), tiops.asarray(p))
