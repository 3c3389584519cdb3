"""The same bits from run to run, and for any number of threads."""

import json
from functools import cache

import pytest
from helpers import run_program

# The values span many magnitudes and cancel, so that another order of the additions would change the bits.
PROGRAM = """
    import hashlib, json

    rng, size = np.random.default_rng(0), 331 * 907  # enough for every thread to have a share
    host = (rng.standard_normal(size) * 10.0 ** rng.uniform(-6, 6, size)).astype("float32")
    host[size // 2 + 1 :] = -rng.permutation(host[: size // 2])
    x, small = tiops.to_tensor(host), tiops.to_tensor(rng.standard_normal((331, 907), "float32"))
    grid, at = x.reshape(331, 907), tiops.to_tensor(rng.integers(0, 50, size))
    gradient = tiops.jit(tiops.value_and_grad(lambda w, x: (tiops.exp(small * w) * x).sum()))

    def drawn(draw):
        tiops.seed(7)
        return draw(size)

    JOBS = {
        "elementwise": lambda: [tiops.exp(small) / grid, x * 1e-38],  # the second has subnormals
        "sums": lambda: [x.sum(), grid.sum(0), grid.sum(1)],
        "scan": lambda: [x.cumsum()],
        "scatter-add": lambda: [tiops.bincount(at, x)],
        "random": lambda: [drawn(tiops.rand)],
        "fused gradient": lambda: gradient(small[0], grid),
    }
    if everything:
        JOBS |= {
            "transposed": lambda: [grid.T + small.T, grid.T.sum()],
            "other reductions": lambda: [grid.var(0), (1 + small / 64).prod(), x.argmax(), tiops.logsumexp(small)],
            "other scans": lambda: [grid.cumsum(0), (1 + small / 64).cumprod()],
            "other dtypes": lambda: [x.astype(name).sum() for name in ("bfloat16", "float64", "complex64")],
            "gradient of a gather": lambda: [tiops.grad(lambda w: (w[at] * x).sum())(small[0])],
            "other draws": lambda: [drawn(tiops.randn), drawn(lambda n: tiops.randint(0, 9, (n,)))],
            "softmax": lambda: [tiops.grad(lambda y: (tiops.softmax(y, 1) * grid).sum())(small)],
            "matmul": lambda: [small[:64] @ grid.T, x @ x],
        }

    def digests():
        return {name: hashlib.sha256(b"".join(y.tobytes() for y in job())).hexdigest() for name, job in JOBS.items()}

    first = digests()
    assert digests() == first
    print(json.dumps(first))
"""


@cache
def digests(threads, everything):
    """On software Vulkan, LP_NUM_THREADS sets how many threads share a launch."""
    source = f"    everything = {everything}\n{PROGRAM}"
    return json.loads(run_program(source, TIOPS_NUM_THREADS=str(threads), LP_NUM_THREADS=str(threads)).stdout)


@pytest.mark.full
def test_three_threads_give_the_bits_of_one():
    assert digests(3, False) == digests(1, False)


@pytest.mark.full
@pytest.mark.parametrize("threads", [2, 3, 7])
def test_any_number_of_threads_gives_the_bits_of_one(threads):
    assert digests(threads, True) == digests(1, True)
