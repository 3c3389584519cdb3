"""Times float64 beside float32 on the default device, and each op's first call. `run_float64.py` reports them."""

import numpy as np
import pytest

import tiops
from tiops.testing._samples import usual
from tiops.testing._table import ROWS

SIZE = 1 << 22
WORK = {
    "multiply-add": (lambda x, y, z: x * y + z, lambda x, y, z: x * y + z),
    "exp": (lambda x, y, z: tiops.exp(x), lambda x, y, z: np.exp(x)),
}


def finished(function):
    return lambda *inputs: (function(*inputs), tiops.synchronize())


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", WORK)
def test_speed(benchmark, name, dtype):
    arrays = np.random.default_rng(0).uniform(-10, 10, (3, SIZE)).astype(dtype)
    (function, reference), inputs = WORK[name], [tiops.to_tensor(array) for array in arrays]
    np.testing.assert_allclose(function(*inputs), reference(*arrays), rtol=5 * np.finfo(dtype).eps)
    benchmark.extra_info.update(op=name, dtype=dtype)
    benchmark.pedantic(finished(function), inputs, rounds=10, warmup_rounds=1)


@pytest.mark.parametrize(
    ("name", "dtype"),
    [(name, dtype) for name, row in ROWS.items() for dtype in row.dtypes if dtype in ("float64", "complex128")],
    ids=str,
)
def test_first_call(benchmark, name, dtype):
    """Measures compiling only if the caches of Taichi and of the driver are empty."""
    rng = np.random.default_rng(0)
    inputs = [tiops.to_tensor(usual(rng, dtype, span, (2, 3, 2))) for span in ROWS[name].ranges]
    benchmark.extra_info.update(op=name, dtype=str(dtype))
    result, _ = benchmark.pedantic(finished(ROWS[name].op), inputs, rounds=1)
    assert result.device == tiops.get_device()
