"""Tensors beside other libraries' array types. The reference is what an ndarray does in the tensor's place."""

import collections
import fractions
import operator

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from helpers import assert_same, run_silently

import tiops

DENSE = np.array([[1.0, 2], [3, 4]])
OTHER = np.array([[1.0, 0], [5, 4]])
MASKED = np.ma.array(OTHER, mask=[[0, 0], [1, 0]])
OUTRANKING = {
    "csr_array": scipy.sparse.csr_array(OTHER),
    "coo_array": scipy.sparse.coo_array(OTHER),
    "csr_matrix": scipy.sparse.csr_matrix(OTHER),
    "masked": MASKED,
    "matrix": OTHER.view(np.matrix),
    "frame": pd.DataFrame(OTHER, ["a", "b"]),
}


def values_of(result):
    return result.toarray() if scipy.sparse.issparse(result) else np.ma.filled(result, 0)


@pytest.mark.parametrize("name", ["add", "sub", "mul", "matmul", "lt", "ge", "eq", "ne"])
@pytest.mark.parametrize("kind", OUTRANKING)
def test_an_operator_defers_as_an_ndarrays_does(kind, name):
    other, function, x = OUTRANKING[kind], getattr(operator, name), tiops.to_tensor(DENSE)
    pairs = [(function(x, other), function(DENSE, other))]
    if scipy.sparse.issparse(other):  # it declines a tensor, which then hands it an array
        pairs.append((function(other, x), function(other, DENSE)))
    for found, expected in pairs:
        assert type(found) is type(expected)
        assert_same(values_of(found), values_of(expected))
        assert_same(np.ma.getmask(found), np.ma.getmask(expected))


def test_a_type_with_a_priority_is_handed_the_tensor_itself():
    names = "add sub mul matmul truediv floordiv mod divmod pow and or xor lshift rshift"
    reflections = {name: f"r{name}" for name in names.split()} | {"lt": "gt", "le": "ge", "gt": "lt", "eq": "eq"}
    x = tiops.ones(2)
    for name, reflection in reflections.items():
        other = type("Other", (), {"__array_priority__": 0.5, f"__{reflection}__": lambda self, item: [item]})()
        function = getattr(operator, f"__{name}__", divmod)
        assert function(DENSE, other)[0] is DENSE
        assert function(x, other)[0] is x


def test_what_a_tensor_cannot_take_in_is_an_error():
    x = tiops.to_tensor(DENSE)
    with pytest.raises(TypeError, match="toarray"):
        x += OUTRANKING["csr_array"]
    with pytest.raises(TypeError, match="mask"):
        x += MASKED
    with pytest.raises(TypeError, match="mask"):
        tiops.asarray(da.from_array(MASKED))
    with pytest.raises(TypeError, match="from_dlpack: a masked array"):
        tiops.from_dlpack(MASKED)
    with pytest.raises(TypeError, match="Fraction"):
        operator.eq(x, fractions.Fraction(1))


def test_any_sequence_is_compared_by_its_elements():
    assert_same(tiops.to_tensor(DENSE) == collections.deque([1, 4]), collections.deque([1, 4]) == DENSE)


@pytest.mark.parametrize("make", [tiops.asarray, tiops.to_tensor, tiops.array])
def test_a_list_of_bfloat16_tensors(make):
    array = np.array([1.5, -3e38], tiops.bfloat16)
    b = tiops.to_tensor(array)
    assert_same(make([b[0], b[1]]), array)
    assert_same(make([[b[0]], (b[1],)], "float32"), array.astype("float32")[:, None])


@pytest.mark.parametrize("dtype", ["bfloat16", "float16", "int8", "complex64"])
def test_mlxs_arrays(dtype):
    mx = pytest.importorskip("mlx.core")  # it has no build for some systems
    theirs, expected = mx.array(DENSE).astype(getattr(mx, dtype)), DENSE.astype(dtype)
    for view in (lambda a: a, lambda a: a.T, lambda a: a[::-1, 1], lambda a: a[1, 1], lambda a: a[:0]):
        assert_same(tiops.asarray(view(theirs)), view(expected))
    assert_same(tiops.to_tensor([theirs[0, 1], theirs[1, 1]]), expected[:, 1])


@pytest.mark.full_on_gpu
def test_an_old_pickle_of_bfloat16_spoils_nothing():
    """Opening it changes the hash of NumPy's object for the dtype, for the rest of the process."""
    run_silently(
        """
        import pickle, pathlib
        tiops.ones(1, 'bfloat16') + 1
        old = pickle.loads(pathlib.Path("tests/fixtures/ml_dtypes-0.5.0.pickle").read_bytes())
        x = tiops.ones(1, dtype="bfloat16") + tiops.asarray(old)
        assert x.dtype is tiops._dtypes.bfloat16 and x.dtype == old.dtype
        assert np.add(x, old, dtype=old.dtype).tolist() == pickle.loads(pickle.dumps(x + old)).tolist() == [3, -4]
        """
    )
