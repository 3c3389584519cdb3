"""Large transposed operands, which the CPU walks tile by tile."""

import numpy as np
import pytest
from helpers import assert_fuses_exactly, assert_same, case

import tiops

pytestmark = pytest.mark.cpu_only


@pytest.mark.parametrize("shape", [(256, 512), (301, 277), (40_000, 17), (35, 41, 67)])
def test_every_element_is_visited_once(shape):
    x = np.random.default_rng(0).integers(0, 2**20, shape).astype(np.float32)
    assert_same(tiops.asarray(x.T[::-1]) * 2, x.T[::-1] * 2)
    target = tiops.to_tensor(x).T
    target += x.T.copy()
    assert_same(target, x.T * 2)


@pytest.mark.parametrize("dtype", [case(name, quick=name != "c8") for name in ("f4", "i8", "c8", "i2")])
@pytest.mark.parametrize("shape", [(257, 385), (131, 511), (18, 4099), (30_002, 3), (3, 130, 202)])
def test_transposed_inputs_beside_others(shape, dtype):
    """Those of 4 or 8 bytes are turned in squares of 4 by 4, in tiles of 128 by 128."""
    x, y = np.random.default_rng(0).integers(0, 2**12, (2, *shape)).astype(dtype)
    y = y * 1j if y.dtype.kind == "c" else y
    a, b = tiops.asarray(x), tiops.asarray(y)
    assert_same(a.mT + b.mT[..., ::-1], x.mT + y.mT[..., ::-1])
    assert_same(b.mT[..., 1:, 1:] + x.mT.copy()[..., 1:, 1:], (x + y).mT[..., 1:, 1:])


def test_random_numbers_keep_their_places():
    p = np.random.default_rng(0).random((301, 277), np.float32).T
    draws = []
    for layout in p, p.copy():
        tiops.seed(1)
        draws.append(tiops.bernoulli(layout))
    assert_same(*draws)
    assert_fuses_exactly(lambda p: p + tiops.rand(p.shape), tiops.asarray(p))
