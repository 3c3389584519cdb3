"""The smallest case of each fault that the fuzzer has found."""

import numpy as np
import pytest
from helpers import assert_same, case

import tiops


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("dtype", "number"),
    [case("float16", 1e30, quick=True), case("float32", 1e300, quick=True), case("complex64", 10**40, quick=False)],
)
def test_a_number_too_large_for_its_dtype_becomes_infinite_without_a_warning(dtype, number):
    x = tiops.to_tensor(np.ones(2, dtype))
    infinite = np.full(2, np.inf, dtype)
    assert_same(x + number, infinite)
    assert_same(tiops.jit(tiops.add)(x, number), infinite)
    x[:] = [int(number)] * 2
    assert_same(x, infinite)
