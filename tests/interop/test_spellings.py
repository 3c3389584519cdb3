"""Code that imports tiops in NumPy's place gives NumPy's results."""

import numpy as np
import pytest
from helpers import assert_same

import tiops

pytestmark = pytest.mark.cpu_only

X = np.float32([[3, 1, 4], [1, 5, 9]])


@pytest.mark.parametrize(
    "text",
    [
        "[np.mgrid[1:7:2], np.mgrid[:2, 5:1:-1], *np.ogrid[:2, :3]]",
        "[np.astype(grid, 'f4') for grid in (np.mgrid[:2, 0:1:5j], *np.ogrid[0:1:0.25, :3])]",
        "[np.add.outer(x, x[0]), np.power.outer(x[0], 2), np.less.outer([1, 2], x[0])]",
        "[np.add.reduce(x), np.maximum.reduce(x, 1), np.multiply.accumulate(x, axis=1)]",
        "[np.add.reduce(x, 1, out=np.zeros(2, 'f4')), np.add.at(x, ([0, 0], [1, 1]), 2) or x]",
        "[np.cov(x.T), np.cov(x, rowvar=False, bias=True), np.corrcoef(x[:, 0], x[:, 1])]",
    ],
)
def test_a_spelling(text):
    found, right = (eval(text, {"np": xp, "x": xp.array(X)}) for xp in (tiops, np))
    for result, wanted in zip(found, right, strict=True):
        assert_same(result, wanted.astype("f4") if "cov" in text else wanted)


def test_ndarray():
    made = tiops.ndarray((2, 3), dtype=tiops.int32)
    assert (type(made), made.shape, made.dtype) == (tiops.Tensor, (2, 3), np.int32)
    assert isinstance(made, tiops.ndarray)
    assert not isinstance(X, tiops.ndarray)


def test_setting_a_shape_says_what_would_work():
    with pytest.raises(AttributeError, match=r"write x = x\.reshape\(6\)"):
        tiops.asarray(X).T.shape = 6


def test_nothing_falls_back_to_the_host():
    assert not hasattr(tiops.negative, "reduce")
    with pytest.raises(TypeError, match=r"add\.reduce: has no kernel"):
        tiops.add.reduce(X, out=np.zeros(3))
    with pytest.raises(TypeError, match=r"add\.at: changes a tensor"):
        tiops.add.at(X, [0], 1)
    with pytest.raises(TypeError, match="mgrid: takes slices"):
        tiops.mgrid[3]


@pytest.mark.parametrize("key", ["i", "i - 2", "i, 1", "slice(None), i", "i, None, i", "1", "i[:0]", "i[:3] > 0"])
def test_add_at_with_any_key(key):
    x, i = np.arange(12, dtype="f4").reshape(3, 4), np.array([2, 0, 2, 1, 2])
    terms = np.arange(x[eval(key)].size, dtype="f4").reshape(x[eval(key)].shape)
    tensor = tiops.to_tensor(x)
    np.add.at(tensor, eval(key, {"i": tiops.to_tensor(i)}), terms)
    np.add.at(x, eval(key), terms)
    assert_same(tensor, x)


@pytest.mark.parametrize("bad", [3, -4, 2**40])
def test_add_at_a_bad_index_changes_nothing(bad):
    x = tiops.zeros(3)
    with pytest.raises(IndexError, match=f"index {bad} is out of range"):
        np.add.at(x, tiops.to_tensor([0, bad, 1]), 1)
    assert not x.any()
