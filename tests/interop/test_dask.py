"""Tensors as the chunks of Dask arrays, under threads and on a cluster of two processes."""

import os
import sys

import dask
import dask.array as da
import numpy as np
import pytest
from dask.base import tokenize
from dask.sizeof import sizeof
from distributed import Client, LocalCluster
from helpers import DTYPES, assert_same, case, launches, run_program, run_python
from ops.random.test_random import words
from scipy import stats

import tiops
import tiops.dask
from tiops._runtime import engine

A = np.random.default_rng(0).uniform(0.5, 2, (6, 8)).astype(np.float32)
HOLED = np.where(np.arange(48).reshape(6, 8) % 5 == 1, np.float32("nan"), A)
HOLED[:3, 0] = np.nan  # all of one chunk's column
COUNTS = np.arange(48, dtype=np.int32).reshape(6, 8) * 7 % 11
CHUNKS = 3, 4
PATIENCE = 240  # seconds for each answer from a cluster


def chunked(array):
    return da.from_array(tiops.to_tensor(array), chunks=CHUNKS)


def assert_tensor(found, expected):
    assert type(found) is tiops.Tensor
    assert (found.device, found.dtype, found.shape) == (tiops.get_device(), expected.dtype, expected.shape)
    np.testing.assert_allclose(found.numpy(), expected, rtol=2e-5, atol=1e-6)


def assert_stays(lazy, expected):
    """The meta, each chunk and the whole are tensors on the device, in the dtype that Dask announces."""
    whole, *blocks = dask.compute(lazy, *lazy.to_delayed().flat, scheduler="threads", num_workers=4)
    for item in lazy._meta, *blocks:
        assert (type(item), item.dtype) == (tiops.Tensor, lazy.dtype)
        assert item.device == tiops.get_device()
    assert_tensor(whole, expected)


def assigned(x):
    x = x.copy()
    x[1:5, 2] = 0
    return x


# Each is run on tensors and on NumPy's arrays.
QUICK = {
    "arithmetic": lambda x: 2 * x + x[0],
    "ufunc": np.exp,
    "sum": lambda x: x.sum(axis=0),
    "mean": lambda x: x.mean(),
    "slice": lambda x: x[1:5, ::-3],
    "rechunk": lambda x: x.rechunk((2, 5)),
    "concatenate": lambda x: da.concatenate([x, x], axis=1),
    "matmul": lambda x: x @ x.T,
    "persist": lambda x: (x * 2).persist(),
}
WIDE = {
    "comparison": lambda x: x > 1,
    "where": lambda x: da.where(x > 1, x, 0),
    "clip": lambda x: x.clip(1, 1.5),
    "astype": lambda x: x.astype("int32"),
    "map_blocks": lambda x: x.map_blocks(np.sqrt),
    "with numpy": lambda x: x + A,
    "with numpy chunks": lambda x: da.from_array(A, chunks=2) * x,
    "centred": lambda x: x - x.mean(),
    "mean of rows": lambda x: x.mean(axis=1, keepdims=True),
    "var": lambda x: x.var(),
    "var in a tree": lambda x: x.rechunk(2).var(axis=1, ddof=1, split_every=2),
    "std": lambda x: x.std(axis=0),
    "prod": lambda x: x.prod(axis=0),
    "min": lambda x: x.min(),
    "max": lambda x: x.max(axis=1),
    "any": lambda x: (x > 1.9).any(axis=0),
    "all": lambda x: (x > 0).all(),
    "argmax": lambda x: x.argmax(),
    "argmin in a tree": lambda x: x.rechunk(2).argmin(axis=1, split_every=2),
    "cumsum": lambda x: x.cumsum(axis=1),
    "flat cumsum": da.cumsum,
    "cumprod": lambda x: x.cumprod(axis=0),
    "element": lambda x: x[4, 5],
    "list of rows": lambda x: x[[5, 0, 3, 3]],
    "mask of rows": lambda x: x[x[:, 0] > 1],
    "assignment": assigned,
    "reshape": lambda x: x.reshape(2, 3, 8).transpose(2, 0, 1),
    "stack": lambda x: da.stack([x, x * 2], axis=1),
    "broadcast_to": lambda x: da.broadcast_to(x, (2, 6, 8)),
    "roll": lambda x: da.roll(x, 3, axis=1),
    "diff": da.diff,
    "matrix by vector": lambda x: x @ x[0],
    "dot": lambda x: x.T.dot(x),
    "tensordot": lambda x: da.tensordot(x, x, axes=((0, 1), (0, 1))),
    "einsum": lambda x: da.einsum("ij,kj->ik", x, x),
    "norm": da.linalg.norm,
    "median": lambda x: da.median(x, axis=0),
    "topk": lambda x: x.topk(2),
    "argtopk": lambda x: x.argtopk(-2),
    "percentile": lambda x: da.percentile(x, 25, axis=0),
    **{
        f"map_overlap {edge}": lambda x, edge=edge: x.map_overlap(lambda b: b + np.roll(b, 1, 0), 1, boundary=edge)
        for edge in ("reflect", "periodic", "nearest", "none", 0)
    },
}


@pytest.mark.parametrize("name", [case(name, quick=name in QUICK) for name in QUICK | WIDE])
def test_chunks_stay_on_their_device(name):
    job = (QUICK | WIDE)[name]
    assert_stays(job(chunked(A)), np.asarray(job(da.from_array(A, chunks=CHUNKS)).compute()))


@pytest.mark.full
@pytest.mark.parametrize("axis", [None, 0])
@pytest.mark.parametrize("name", ["sum", "prod", "mean", "var", "std", "min", "max", "argmin", "argmax"])
def test_reductions_that_skip_nan(name, axis):
    assert_stays(getattr(da, f"nan{name}")(chunked(HOLED), axis=axis), getattr(np, f"nan{name}")(HOLED, axis=axis))


@pytest.mark.full
@pytest.mark.parametrize("name", ["sum", "mean", "var", "cumsum", "argmax"])
def test_reductions_of_integers_have_numpys_dtypes(name):
    assert_stays(getattr(da, name)(chunked(COUNTS), axis=0), getattr(np, name)(COUNTS, axis=0))


@pytest.mark.full
def test_a_whole_mask_gives_tensors_though_dask_drops_the_meta():
    x = chunked(A)
    assert_tensor(x[x > 1].compute(), A[A > 1])


@pytest.mark.full
def test_percentiles_of_a_vector_are_merged_on_the_host():
    found, expected = (da.percentile(x.ravel(), [25, 50]).compute() for x in (chunked(A), da.from_array(A, CHUNKS)))
    assert type(found) is np.ndarray
    np.testing.assert_allclose(found, expected, rtol=1e-6)


@pytest.mark.full
def test_the_partitions_behind_topk():
    t = tiops.to_tensor(A)
    assert_tensor(np.partition(t, 2)[:, 2], np.partition(A, 2)[:, 2])
    assert_tensor(np.argpartition(t, [3, -1], axis=None)[3], np.argpartition(A, [3, -1], axis=None)[3])
    with pytest.raises(ValueError, match="kth is 8"):
        np.partition(t, 8)


def test_a_tensor_is_an_operand_on_either_side():
    x, t = chunked(A), tiops.to_tensor(A)
    for lazy in x + t, t + x, np.add(x, t), np.add(t, x):
        assert_stays(lazy, A + A)
    assert_stays(np.concatenate([t, x]), np.concatenate([A, A]))


def test_map_blocks_finds_tiopss_dtypes():
    x = da.from_array(COUNTS, chunks=CHUNKS).map_blocks(tiops.asarray)
    assert_stays(x, COUNTS)
    assert type(x.map_blocks(tiops.Tensor.numpy).compute()) is np.ndarray
    assert_stays(x.map_blocks(tiops.divide, 2), COUNTS / 2)


PREDICTED = {
    "divide": lambda n, x: n / 7,
    "ratio": lambda n, x: (n / (n.sum(axis=0) + 1) + 1.5 / (n + 1)).sum(),
    "sqrt": lambda n, x: da.sqrt(n),
    "narrow": lambda n, x: da.sqrt(n.astype("int16")),
    "multiply": lambda n, x: da.multiply(n, 0.1) + da.add(n, x),
    "maximum": lambda n, x: da.maximum(n, x),
    "where": lambda n, x: da.where(n > 5, n, x),
    "where with numbers": lambda n, x: da.where(n > 5, 0.1, 0),
    "clip": lambda n, x: n.clip(0.1, 5.1),
    "matmul": lambda n, x: n @ x.T,
    "tensordot": lambda n, x: da.tensordot(n, x.T, axes=1),
    "einsum": lambda n, x: da.einsum("ij,kj->ik", n, x),
    "concatenate": lambda n, x: da.concatenate([n, x]),
    "average": lambda n, x: da.average(n, axis=0, weights=n + 1),
    "median": lambda n, x: da.median(n, axis=0),
    "norm": lambda n, x: da.linalg.norm(n),
    "sinc": lambda n, x: da.sinc(n) + da.angle(n),
}


@pytest.mark.parametrize("name", [case(name, quick=name in ("divide", "sqrt")) for name in PREDICTED])
def test_dask_predicts_the_dtype_of_integers_that_become_floats(name):
    expected = PREDICTED[name](da.from_array(COUNTS, CHUNKS), da.from_array(A, CHUNKS)).compute()
    assert_stays(PREDICTED[name](chunked(COUNTS), chunked(A)), np.asarray(expected))


# Here tiops keeps float32 programs in float32, where NumPy does not.
MIXED = {
    "divide": lambda n, x: n.astype("uint8") / 2,
    "scale": lambda n, x: (n * 0.5).sum(axis=0),
    "add": lambda n, x: n + x,
    "numpy operand": lambda n, x: x * COUNTS,
}


@pytest.mark.parametrize("name", [case(name, quick=name == "divide") for name in MIXED])
def test_the_plugin_gives_dask_the_dtype_of_integers_that_meet_floats(name):
    expected = MIXED[name](da.from_array(COUNTS), da.from_array(A)).compute()
    with dask.config.set(array_plugins=[tiops.dask.match_dtype]):
        assert_stays(MIXED[name](chunked(COUNTS), chunked(A)), expected.astype(np.float32))
        assert chunked(COUNTS).mean().dtype == (da.from_array(COUNTS) / 2).dtype == np.float64


@pytest.mark.parametrize("name", [case(name, quick=name == "divide") for name in MIXED])
def test_a_wider_prediction_changes_no_value(name):
    lazy, expected = MIXED[name](chunked(COUNTS), chunked(A)), MIXED[name](da.from_array(COUNTS), da.from_array(A))
    for then in np.positive, np.mean, lambda x: x.cumsum(0), lambda x: da.concatenate([x, x]).rechunk(-1):
        np.testing.assert_allclose(np.asarray(then(lazy)), then(expected).compute(), rtol=1e-6)


def test_under_the_plugin_a_mixed_result_can_be_widened():
    with dask.config.set(array_plugins=[tiops.dask.match_dtype]):
        assert_stays(((chunked(COUNTS) * 0.5).astype("float64") + 1.7e9) - 1.7e9, COUNTS * 0.5)


@pytest.mark.xfail(reason="dask.array.core.elemwise predicts the dtype with NumPy arrays, not with the meta")
def test_dask_alone_predicts_the_dtype_of_integers_that_meet_floats():
    assert (chunked(COUNTS) * 0.5).dtype == np.float32


@pytest.mark.full
def test_many_threads_share_the_device():
    values = np.random.default_rng(1).integers(-8, 8, (64, 256)).astype(np.float32)
    x, before = da.from_array(tiops.to_tensor(values), chunks=(8, 32)), launches()
    fused = tiops.jit(lambda block: block * 2 + block)
    lazy = (x.map_blocks(fused) + x.map_blocks(lambda block: tiops.to_tensor(block.numpy()))).sum(axis=0)
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        for _ in range(3):
            assert_same(lazy.compute(scheduler="threads", num_workers=8), 4 * values.sum(axis=0))
    finally:
        sys.setswitchinterval(interval)
    assert launches() - before >= 3 * 3 * x.npartitions


# Registering, weighing and naming


@pytest.mark.cpu_only
@pytest.mark.parametrize(
    ("first", "meeting"),
    [
        case("tiops", "x + t", quick=True),
        case("dask.array", "t + x", quick=False),
        case("dask.array", "np.concatenate([x, t])", quick=False),
    ],
)
def test_nothing_need_be_registered_by_hand(first, meeting):
    source = f"""
import sys, {first}
assert not {{"dask", "tiops"}} <= set(sys.modules)
import dask.array as da, numpy as np, tiops
x, t = da.ones(4, chunks=2), tiops.asarray(np.ones(4))
lazy = {meeting}
assert type(lazy) is da.Array and type(lazy.compute()) is tiops.Tensor
"""
    run_python("-W", "error::FutureWarning", "-c", source)


def test_sizeof_counts_the_elements():
    x = tiops.to_tensor(np.zeros((100, 100)))
    assert 80_000 <= sizeof(x) < 80_200
    assert 800 <= sizeof(x[:, 0]) < 1000


def test_a_token_follows_value_dtype_shape_and_device():
    zeros = [tiops.to_tensor(np.zeros(shape, dtype)) for dtype in DTYPES for shape in [(), (0,), (4,), (2, 2)]]
    others = [tiops.to_tensor(values) for values in (A, A[::-1], np.float32(-0.0))]
    assert len({tokenize(x, ensure_deterministic=True) for x in zeros + others}) == len(zeros + others)
    x = tiops.to_tensor(A)
    assert tokenize(x.T[::2]) == tokenize(tiops.to_tensor(A.T[::2]))
    assert (tokenize(x) == tokenize(x.to("cpu"))) == (x.device == "cpu")
    before = tokenize(x)
    x *= 2
    assert tokenize(x) != before


NOTEBOOK = """
import pickle, sys, cloudpickle
from dask.base import tokenize
def token(x):
    return tokenize(x, ensure_deterministic=True)
tokens = []
for factor in 2.0, 3.0:
    @tiops.jit
    def scaled(x, *, shift=1.0):
        return x * factor + shift
    @tiops.vectorize
    def halved(x):
        return x / factor
    tokens += token(scaled), token(halved)
x = tiops.to_tensor(np.float32([6]))
assert pickle.loads(pickle.dumps(scaled))(x).item() == 19 and pickle.loads(pickle.dumps(halved))(x).item() == 2
assert scaled(x).item() == 19 and token(scaled) == tokens[2] and len(set(tokens)) == 4
print(*tokens, token(x), token(tiops.jit(tiops.exp)), cloudpickle.dumps([scaled, halved]).hex())
"""


@pytest.mark.full
@pytest.mark.cpu_only
def test_tokens_agree_between_processes_and_a_notebooks_functions_travel_by_value():
    first, second = (run_program(NOTEBOOK, PYTHONHASHSEED=seed).stdout.split() for seed in "12")
    assert first[:-1] == second[:-1]
    run_program(f"""
        import pickle
        assert [f(np.float32([6])).item() for f in pickle.loads(bytes.fromhex("{first[-1]}"))] == [19, 2]
    """)


# Random numbers


def expected_uniforms(seed, chunks):
    """Chunk i, in C order, is Philox under the key that NumPy's SeedSequence gives its child i."""
    children = iter(np.random.SeedSequence(seed).spawn(len(chunks[0]) * len(chunks[1])))

    def block(*shape):
        key = int(next(children).generate_state(1, np.uint64)[0])
        return np.float32([(word >> 8) / 2**24 for word in words(key, 0, shape[0] * shape[1])]).reshape(shape)

    return np.block([[block(rows, columns) for columns in chunks[1]] for rows in chunks[0]])


@pytest.mark.parametrize("scheduler", ["synchronous", "threads"])
def test_each_chunk_has_its_own_philox_stream(scheduler):
    state, seed = tiops.random.get_state(), 2**63 + 7
    x, expected = tiops.dask.random("rand", (5, 8), seed=seed, chunks=3), expected_uniforms(seed, [(3, 2), (3, 3, 2)])
    assert len(np.unique(expected)) == expected.size
    assert_stays(x, expected)
    assert_same(x.compute(scheduler=scheduler), expected)
    assert_same(x[3:, 6:].compute(scheduler=scheduler), expected[3:, 6:])
    assert tiops.random.get_state() == state


def test_the_chunks_streams_are_those_of_every_release():
    found = tiops.dask.random("rand", 4, seed=7, chunks=2).compute().numpy() * 2**24
    assert found.tolist() == [15242153, 10493701, 908046, 4154923]


@pytest.mark.full
@pytest.mark.parametrize(
    ("draw", "parameters", "law"),
    [
        ("randn", {}, stats.norm()),
        ("normal", {"mean": 3.0, "std": 2.0}, stats.norm(3, 2)),
        ("uniform", {"low": -1, "high": 3, "dtype": "float64"}, stats.uniform(-1, 4)),
        ("randint", {"low": 0, "high": 2**40}, stats.uniform(0, 2**40)),
    ],
)
def test_draws_follow_their_law_and_chunks_are_uncorrelated(draw, parameters, law):
    x = tiops.dask.random(draw, (8, 2500), seed=1, chunks=(1, -1), **parameters)
    found = x.compute().numpy()
    assert found.dtype == x.dtype == parameters.get("dtype", "int64" if draw == "randint" else "float32")
    assert stats.kstest(found.ravel(), law.cdf).pvalue > 0.01
    assert np.abs(np.corrcoef(found) - np.eye(8)).max() < 0.08  # 4 standard deviations


def test_a_random_arrays_name_follows_its_arguments():
    usual = {"draw": "uniform", "shape": 4, "seed": 1, "chunks": 2}
    changes = [{}, {"draw": "rand"}, {"shape": 6}, {"seed": 2}, {"chunks": 1}, {"dtype": "float16"}, {"high": 2}]
    assert len({tiops.dask.random(**usual | change).name for change in changes * 2}) == len(changes)


@pytest.mark.parametrize("shape", [(), (0, 3)])
def test_random_arrays_without_axes_or_elements(shape):
    assert tiops.dask.random("rand", shape, seed=1, chunks=2).compute().shape == shape


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"draw": "gamma"}, ValueError, "one of 'rand', .* got 'gamma'"),
        ({"seed": None}, TypeError, "dask.random: needs an integer"),
        ({"seed": -1}, ValueError, "dask.random: -1 is outside"),
        ({"shape": -4}, ValueError, "dask.random"),
        ({"std": -1.0}, ValueError, "must not be negative"),
        ({"mean": np.ones(4)}, TypeError, "mean must be a number"),
        ({"size": 4}, TypeError, "takes no size"),
        ({"dtype": "int32"}, TypeError, "unsupported dtype int32"),
    ],
)
def test_a_bad_random_array_is_refused_at_once(change, error, message):
    with pytest.raises(error, match=message):
        tiops.dask.random(**{"draw": "normal", "shape": 4, "seed": 1, "chunks": 2} | change)


@pytest.mark.cpu_only
def test_forked_workers_share_the_default_stream_only_if_it_was_seeded():
    done = run_program("""
        import os
        for _ in range(2):
            for _ in range(2):
                if not os.fork():
                    print(tiops.random.get_state()["key"], flush=True)
                    os._exit(0)
                os.wait()
            tiops.seed(5)
    """)
    first, second, *seeded = done.stdout.split()
    assert first != second
    assert seeded == [f"{5:016x}"] * 2


# A cluster

NEEDS_BUFFERS = pytest.mark.xfail(raises=RuntimeError, reason="P2P takes a memoryview of each piece of a chunk")


@pytest.fixture(scope="module")
def client():
    """Every address is given, so Dask looks up none. Its HTTP server would otherwise want port 8787."""
    options = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with (
        LocalCluster(n_workers=2, threads_per_worker=2, processes=True, death_timeout=PATIENCE, **options) as cluster,
        Client(cluster, set_as_default=False, timeout=PATIENCE) as client,
    ):
        processes = [nanny.process.process for nanny in cluster.workers.values()]
        yield client
        # Dask's own shutdown kills a worker after 4 seconds, which a busy machine can need to write the kernel cache.
        for nanny in list(cluster.workers.values()):
            cluster.sync(nanny.close, timeout=PATIENCE)
    assert [process.exitcode for process in processes] == [0, 0]


def on_each_worker(client, function):
    futures = [client.submit(function, workers=[worker], pure=False) for worker in client.nthreads()]
    return [future.result(PATIENCE) for future in futures]


def test_a_cluster_of_two_processes(client, device):
    def report():
        running = engine.engines.get(device)
        return os.getpid(), running and running.device, running.launches if running else 0

    fused = tiops.jit(lambda block: block * block + 1)
    before, (first, second) = on_each_worker(client, report), client.nthreads()
    # Half of the rows start on each worker, so the product must send chunks between them.
    top, bottom = client.persist(chunked(A[:3]) * 2, workers=first), client.persist(chunked(A[3:]) * 2, workers=second)
    x, a = da.concatenate([top, bottom]), A * 2
    jobs = [(x + x[0], a + a[0]), (x.sum(axis=0), a.sum(axis=0)), (x.mean(), a.mean()), (x @ x.T, a @ a.T)]
    lazies, answers = zip(*jobs, (x.map_blocks(fused), a * a + 1), strict=True)
    for future, expected in zip(client.compute(lazies), answers, strict=True):
        assert_tensor(future.result(PATIENCE), expected)
    after = on_each_worker(client, report)
    assert len({os.getpid(), *(pid for pid, _, _ in after)}) == 3
    for (pid, _, old), (same_pid, used, new) in zip(before, after, strict=True):
        assert (same_pid, used) == (pid, device)
        assert new > old
    assert any(client.run(lambda dask_worker: dask_worker.state.transfer_incoming_count_total).values())


def test_random_numbers_on_a_cluster(client):
    x, expected = tiops.dask.random("rand", (5, 8), seed=3, chunks=3), expected_uniforms(3, [(3, 2), (3, 3, 2)])
    assert_same(client.compute(x).result(PATIENCE), expected)
    first, second = on_each_worker(client, lambda: tiops.rand(4))
    assert not np.isin(first.numpy(), second.numpy()).any()


@pytest.mark.full
@pytest.mark.parametrize(
    "name", ["var", "argmax", "cumsum", "list of rows", "einsum", "map_overlap reflect", "rechunk"]
)
def test_more_on_a_cluster(client, name):
    job = (QUICK | WIDE)[name]
    expected = np.asarray(job(da.from_array(A, chunks=CHUNKS)).compute())
    assert_tensor(client.compute(job(chunked(A))).result(PATIENCE), expected)


@pytest.mark.full
@pytest.mark.parametrize("method", ["tasks", pytest.param("p2p", marks=NEEDS_BUFFERS)])
def test_a_rechunk_from_rows_to_columns(client, method):
    with dask.config.set({"array.rechunk.method": method}):
        columns = da.from_array(tiops.to_tensor(A), chunks=(1, 8)).rechunk((6, 1))
    assert_tensor(client.compute(columns).result(PATIENCE), A)
