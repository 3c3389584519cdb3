"""Sizes past 32 bits work on the CPU. What a device cannot hold is refused at once, and tiops stays usable."""

import textwrap

import pytest
from helpers import run_silently

# N is past int32. A tensor of N bytes takes 2 GiB, and no case holds more than three.
LARGE = """
    N = 2**31 + 4099
    PLACES = [0, 5, 2**31 - 1, 2**31, 2**31 + 1, N - 1]

    def same(found, expected):
        np.testing.assert_array_equal(np.asarray(found), expected)

    def marked():
        '''Zeros but for 1 to 6 at the places. Pages that are only read take no memory.'''
        array = np.zeros(N, "int8")
        array[PLACES] = range(1, 7)
        return tiops.asarray(array)

    def check(found, values, background=0):
        array = np.asarray(found)
        same(array[PLACES], values)
        array[PLACES] = background
        assert array.shape == (N,) and array.min() == array.max() == background
"""

ON_THE_CPU = {
    "sum of a broadcast": """
        rows = tiops.broadcast_to(tiops.to_tensor(np.arange(1024) % 3, "int8"), (2**21 + 5, 1024))
        same(rows.sum(), 1023 * (2**21 + 5))
    """,
    "elementwise and casts": """
        check(marked() + 7, range(8, 14), 7)
        check(marked().astype(bool), True, False)
    """,
    "views": """
        x = marked()
        check(np.asarray(x[::-1].copy())[::-1], range(1, 7))
        same(x[:: 2**31] + 1, [2, 5])
        x[2**31 :: 4098] = 9
        same(x[2**31 :].sum(), 9 + 5 + 9)
        column = tiops.to_tensor(np.arange(2**16 + 1) % 100, "int8")[:, None]
        same(np.asarray(column + tiops.ones(2**15, "int8"))[:, [0, -1]], np.asarray(column).repeat(2, 1) + 1)
    """,
    "transpose": """
        found = np.asarray(marked()[: 2**31 + 4096].reshape(-1, 4096).T.copy())
        same([found[0, -1], found[1, -1], found[-1, -2], np.count_nonzero(found)], [4, 5, 3, 5])
    """,
    "reductions": """
        x = marked()
        same([x.sum(), x.argmax()], [21, N - 1])
        same(x[: 2**31 + 4096].reshape(-1, 4096).max(1)[-2:], [3, 5])
        same(x[: 2**31 + 4096].reshape(-1, 4096)[:, :-1].sum(), 12)  # its terms are found by division
    """,
    "scan": """
        found = np.asarray(marked().cumsum(dtype="int8"))
        same(found[PLACES], np.cumsum(range(1, 7)))
        assert found[5 : 2**31 - 1].min() == found[5 : 2**31 - 1].max() == 3 and (found[2**31 + 1 : -1] == 15).all()
    """,
    "gather, scatter and search": """
        x = marked()
        for at in PLACES, tiops.to_tensor(PLACES) - N:
            same(x[at], range(1, 7))
        same(tiops.take_along_axis(x, tiops.to_tensor(PLACES), 0), range(1, 7))
        same(x[: 2**31 + 4096].reshape(-1, 4096)[tiops.to_tensor([-1]), tiops.to_tensor([1])], [5])
        same(tiops.nonzero(x)[0], PLACES)
        x[tiops.to_tensor(PLACES[:5])] = 0
        x[[N - 2]] = 2
        same(tiops.searchsorted(x, tiops.to_tensor([1, 3, 7], "int8")), [N - 2, N - 1, N])
    """,
    "concat": """
        x = marked()
        check(tiops.concat([x[: 2**31 + 1], x[2**31 + 1 :]]), range(1, 7))
    """,
    "arange": """
        same(tiops.arange(N, dtype="uint8")[PLACES], np.array(PLACES) % 256)
        same(tiops.jit(lambda: tiops.arange(N).sum())(), N * (N - 1) // 2)
    """,
    "random": """
        import sys
        sys.path.append("tests")
        from ops.random.test_random import philox

        tiops.seed(9)
        found = tiops.randint(0, 128, (N,), dtype="int8")
        same(found[PLACES], [philox((0, 0, at, 0), (9, 0))[3] >> 25 for at in PLACES])
    """,
    "fused": """
        y, total = tiops.jit(lambda x: (x * 3 + 1, (x * 3 + 1).sum()))(marked())
        check(y, range(4, 20, 3), 1)
        same(total, N + 63)
        a, b = np.arange(2**16 + 1) % 5, np.arange(2**16) % 7  # past 2**32, too
        outer = tiops.jit(lambda a, b: (a[:, None] * b).sum(1))
        same(outer(a.astype("int8"), b.astype("int8")), a * b.sum())
    """,
}


@pytest.mark.cpu_only
@pytest.mark.full
@pytest.mark.parametrize("name", ON_THE_CPU)
def test_past_2_to_the_31_elements(name):
    run_silently(textwrap.dedent(LARGE) + textwrap.dedent(ON_THE_CPU[name]))


# Each call must fail with a message that starts with the name beside it, and take next to no memory.
REFUSING = """
    import tracemalloc
    from tiops import broadcast_to as spread
    from tiops._runtime.codegen import kernel_cache

    kernel_cache.trim = lambda *_: None  # the listing of a full cache would be counted against an op
    byte, one, vector = tiops.to_tensor(np.int8(1)), tiops.to_tensor(1.0), tiops.to_tensor([1.0, 2.0, 3.0])

    def refused(error, *calls):
        for name, call in calls:
            before = tiops.memory_stats()["peak"]
            tracemalloc.start()
            try:
                call()
            except error as caught:
                assert str(caught).startswith(f"{name}: ") and "too many" in str(caught), (name, caught)
            else:
                raise AssertionError(f"{name} was not refused")
            assert tracemalloc.get_traced_memory()[1] < 32 << 20, name
            assert tiops.memory_stats()["peak"] - before < 32 << 20, name
            tracemalloc.stop()
        assert (vector + vector).tolist() == [2, 4, 6]

    def results(side):
        n, column, row, at = side**2, spread(one, (side, 1)), spread(one, (1, side)), np.broadcast_to(0, side)
        return [
            ("zeros", lambda: tiops.zeros(n)),
            ("arange", lambda: tiops.arange(n)),
            ("linspace", lambda: tiops.linspace(0, 1, n)),
            ("eye", lambda: tiops.eye(side)),
            ("rand", lambda: tiops.rand(n)),
            ("add", lambda: column + row),
            ("add", lambda: tiops.jit(lambda x, y: x + y)(column, row)),
            ("matmul", lambda: column @ row),
            ("outer", lambda: tiops.outer(column, row)),
            ("tile", lambda: tiops.tile(vector, n)),
            ("pad", lambda: tiops.pad(vector, n)),
            ("concat", lambda: tiops.concat([spread(one, n // 1024)] * 1024)),
            ("fft", lambda: tiops.fft.fft(vector, n)),
            ("svd", lambda: tiops.linalg.svd(column)),
            ("sum", lambda: spread(one, (0, n)).sum(0)),
            ("take", lambda: tiops.take(column, at, 1)),
            ("index", lambda: vector[None][at[:, None], at]),
            ("to_tensor", lambda: tiops.to_tensor(range(n))),
            ("to_tensor", lambda: tiops.to_tensor(np.broadcast_to(np.float32(1), n))),
            ("asarray", lambda: tiops.asarray(np.broadcast_to(np.array(1, ">f4"), n))),
            ("asarray", lambda: tiops.asarray([np.broadcast_to(np.float32(1), n // 2)] * 2)),
        ]
"""


def run_refusing(source, **environment):
    run_silently(textwrap.dedent(REFUSING) + textwrap.dedent(source), **environment)


@pytest.mark.cpu_only
def test_more_than_the_hosts_memory():
    run_refusing("""
        huge = spread(one, 2**46)  # a view takes no memory
        refused(MemoryError, *results(2**20), ("sort", lambda: tiops.sort(huge)), ("sum", huge.sum))
        refused(ValueError, ("zeros", lambda: tiops.zeros((2**40, 2**40))), ("arange", lambda: tiops.arange(10**5000)))
    """)


@pytest.mark.gpu_only
def test_more_than_a_gpu_can_address():
    run_refusing("""
        refused(ValueError, *results(2**16))
        long, column = spread(byte, 2**30), spread(byte, (2**16, 1))
        refused(
            ValueError,
            ("zeros", lambda: tiops.zeros(2**31 - 2**24 + 1, bool)),
            ("zeros", lambda: tiops.zeros(2**28, "complex128")),
            ("broadcast_to", lambda: spread(byte, 2**31).sum()),
            ("add", lambda: tiops.jit(lambda x: (x + x.T).sum())(column)),
            # The input and the result fit, but not what lies between.
            ("sort", lambda: tiops.sort(long)),
            ("topk", lambda: tiops.topk(long, 1)),
            ("nonzero", lambda: tiops.nonzero(long)),
            ("sum", lambda: spread(byte, (2, 2**28, 2)).sum((0, 2))),
            ("sum", lambda: tiops.jit(lambda x: (x + x).sum((0, 2)))(spread(byte, (2, 2**28, 2)))),
            ("argmax", lambda: long[:, None].argmax(1)),
            ("matmul", lambda: spread(byte, (2**15, 2048)) @ spread(byte, (2048, 2**15))),
        )
    """)


@pytest.mark.gpu_only
def test_more_than_a_gpus_memory():
    run_refusing(
        """
        refused(MemoryError, *results(2**13), ("sort", lambda: tiops.sort(spread(one, 3 << 22))))
        assert spread(one, 2**25).max().item() == 1  # a view takes no memory
        held = tiops.ones(10 << 20)
        for name, call in ("add", lambda: held + held), ("to_tensor", lambda: tiops.to_tensor(np.ones(5 << 20))):
            try:
                call()
                raise AssertionError(f"{name} was not refused")
            except MemoryError as error:
                assert str(error).startswith(f"{name}: ") and "has no room" in str(error), error
        assert held[-1].item() == 1
        """,
        TIOPS_GPU_MEMORY_MB="64",
    )


@pytest.mark.gpu_only
@pytest.mark.full
def test_the_largest_tensor_on_a_gpu():
    """The last of its rows is where an index that wrapped would show."""
    run_silently("""
        rows = np.zeros((2**16 - 2**9, 1), "int8")
        rows[-1] = 3
        assert tiops.broadcast_to(tiops.to_tensor(rows), (len(rows), 2**15)).sum(dtype="int32").item() == 3 * 2**15
    """)
