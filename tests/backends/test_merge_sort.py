"""The GPU's sort at the edges of its lanes, tiles and passes, and what it and the ops on top of it launch."""

import os
import subprocess
import sys

import numpy as np
import pytest
from apple.case import CACHE_BYTES
from apple.disassembly import kernels_in
from helpers import DTYPES, ROOT, assert_same, assert_same_trees, case, profile_of
from metal.replay import as_metal
from ops.sort.test_sorting import awkward, stable_order

import tiops
from tiops import _dtypes
from tiops._backends.gpu import merge_sort

pytestmark = pytest.mark.gpu_only

TILE = 2304  # elements of up to 4 bytes; wider ones have half as many


def check_rows(x, descending):
    tensor, order = tiops.to_tensor(x), stable_order(x, -1, descending)
    assert_same(tiops.argsort(tensor, descending=descending), order)
    found = tiops.sort(tensor, descending=descending).numpy()
    assert found.tobytes() == np.take_along_axis(x, order, -1).tobytes()  # a NaN keeps its sign and payload


@pytest.mark.parametrize("length", [1, 2, 9, 10, 18, 19, 73, 1152, 1153, TILE, TILE + 1, 2 * TILE, 4 * TILE + 5])
def test_rows_of_each_length_fill_several_groups(length):
    check_rows(awkward(_dtypes.float32, (3 * TILE // length + 2, length), length), descending=length % 2)


@pytest.mark.parametrize("dtype", [case(dtype, quick=dtype == _dtypes.int64) for dtype in DTYPES])
def test_every_dtype_through_every_pass(dtype):
    for shape, descending in ((300, 11), True), ((2, 5000), False), ((1, 3457), True):
        check_rows(awkward(dtype, shape), descending)


def test_runs_that_do_not_interleave():
    rising = np.arange(3 * TILE, dtype=np.float32)
    check_rows(np.stack([rising, -rising, 0 * rising, np.nan * rising]), descending=False)


def test_rows_with_gaps_and_rows_that_repeat():
    x = awkward(_dtypes.float32, (3, 2 * TILE))
    for view in lambda xp, x: x[::-1, 3:40], lambda xp, x: x[1:, 5:], lambda xp, x: xp.broadcast_to(x[0, :7], (4, 7)):
        assert_same(tiops.argsort(view(tiops, tiops.to_tensor(x))), stable_order(view(np, x), -1, False))


@pytest.mark.parametrize("length", [100, TILE + 1, 5 * TILE + 7])
def test_topk_keeps_the_first_of_equal_elements_across_tiles(length):
    x = awkward(_dtypes.float32, (2, length))
    x[1] = np.arange(length)  # the winners are all in the last tiles
    order = stable_order(x, -1, True)
    for k in [k for k in (1, 9, 10, 100, TILE // 2, TILE // 2 + 1, TILE + 1, 3 * TILE) if k <= length]:
        assert_same_trees(tuple(tiops.topk(x, k)), (np.take_along_axis(x, order[:, :k], -1), order[:, :k]))


@pytest.mark.full
@pytest.mark.vulkan_only
@pytest.mark.parametrize("dtype", ["float32", "float16", "complex128"])
def test_the_metal_source_sorts(dtype):
    with as_metal():
        for shape in (40, 30), (1, TILE + 100):
            check_rows(awkward(getattr(tiops, dtype), shape), descending=True)


@pytest.mark.full
@pytest.mark.vulkan_only
@pytest.mark.parametrize("dtype", ["float32", "int64", "complex128"])
def test_an_m1_runs_a_group_without_spills(dtype):
    program = f"import tiops; tiops.argsort(tiops.empty({TILE + 1}, '{dtype}'))"
    command = ["sh", ROOT / "scripts/on_apple_gpu.sh", sys.executable, "-c", program]
    variables = os.environ | {"AGX_MESA_DEBUG": "shaders,shaderdb", "PYTHONPATH": str(ROOT)}
    listing = subprocess.check_output(command, env=variables, stderr=subprocess.STDOUT, text=True)
    kernels = [kernel for kernel in kernels_in(listing) if any(step.name == "barrier" for step in kernel.code)]
    assert len(kernels) == 2
    for kernel in kernels:
        assert not kernel.spills
        assert int(kernel.statistics["threads"]) >= 512  # two groups to a core
        assert dtype != "float32" or kernel.size <= CACHE_BYTES


def test_short_rows_share_a_group():
    (only,) = merge_sort.passes(_dtypes.float32, rows=1 << 20, pitch=4, length=4, count=4)
    assert only.groups == 1 << 12


@pytest.mark.parametrize(
    ("work", "shape", "launches"),
    [
        pytest.param(tiops.sort, (512, 768), 1, id="sort"),
        pytest.param(tiops.argsort, (512, 768), 1, id="argsort"),
        pytest.param(tiops.jit(tiops.sort), (5, 768), 1, id="jit"),
        pytest.param(lambda x: tiops.vjp(tiops.sort, x), (5, 768), 1, id="on the tape"),
        pytest.param(lambda x: tiops.sort(x, 0), (768, 5), 2, id="columns"),
        pytest.param(tiops.sort, (8 * TILE,), 4, id="long"),
        pytest.param(lambda x: tiops.topk(x, 5), (512, 768), 1, id="topk"),
        pytest.param(lambda x: tiops.topk(x, 50), (50_000,), 2, id="long topk"),
    ],
)
def test_launches(work, shape, launches):
    costs = profile_of(work, tiops.zeros(shape))
    assert (costs.launches, costs.copies, costs.waits) == (launches, 0, 0)


def test_the_launches_of_a_weighted_bincount():
    costs = profile_of(tiops.bincount, tiops.to_tensor(np.arange(512) % 10), tiops.ones(512))
    assert costs.launches <= 8
    assert costs.copies == 1  # the number of bins
