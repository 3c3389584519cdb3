"""Nested objects in files, and the memory that a large file takes."""

import json
import math
import sys

import numpy as np
import pytest
import safetensors.numpy
from helpers import ROOT, assert_same, assert_same_trees, run_program

import tiops
from tiops import _trees, optim
from tiops.nn import functional as F


@pytest.fixture(params=[".npz", ".safetensors"])
def path(request, tmp_path):
    return tmp_path / f"x{request.param}"


def sample():
    arrays = (np.int8([n]) for n in range(99))
    odd = ["a.b", "a/b", "", "__tiops__", "__metadata__", "k.npy", "k", "k~7", "\0", "\ud800", 1, "1", "tensor"]
    return {
        "a": {"b": next(arrays), "half": np.array([[1.5, -0.0]], "bfloat16")},
        **{key: next(arrays) for key in odd},
        "plain": [None, True, 2**70, 0.1, -0.0, 1.0, math.nan, -math.inf, "é", (), [], {}, {"float": "nan"}],
        "pair": ([next(arrays)], {0: next(arrays)}),
    }


def assert_loaded(found, expected):
    (found, structure), (expected, right) = _trees.flatten(found), _trees.flatten(expected)
    assert structure == right
    for one, other in zip(found, expected, strict=True):
        if isinstance(other, np.ndarray):
            assert one.device == tiops.get_device()
            assert_same(one, other)
        else:
            assert repr(one) == repr(other)


def test_a_nested_object_comes_back(path):
    for tree in sample(), [], (1, np.ones(2)), {"é" * 40_000: [np.ones(1)], "long": [0.1] * 30_000}:
        tiops.save(tree, path)
        assert_loaded(tiops.load(path), tree)


def test_a_stored_checkpoint_opens(path):
    assert_loaded(tiops.load(ROOT / "tests" / "fixtures" / f"v3-nested{path.suffix}"), sample())


@pytest.mark.cpu_only
def test_other_libraries_see_the_tensors_by_their_paths(path):
    tiops.save({"model": {"layers": [np.ones(2, "float32")]}, "epoch": 3}, path)
    found = dict(np.load(path)) if path.suffix == ".npz" else safetensors.numpy.load_file(path)
    assert {key: x.tolist() for key, x in found.items() if key != "__tiops__"} == {"model.layers.0": [1, 1]}
    assert pytest.importorskip("mlx.core").load(str(path))["model.layers.0"].tolist() == [1, 1]


@pytest.mark.cpu_only
def test_an_object_that_holds_itself(path):
    (tree := []).append(tree)
    with pytest.raises(ValueError, match="holds itself"):
        tiops.save(tree, path)


@pytest.mark.full
def test_a_jitted_function_may_load(path):
    tiops.save({"w": [np.float32([1, 2])], "gain": 3}, path)
    scaled = tiops.jit(lambda x: x * (found := tiops.load(path))["w"][0] * found["gain"])
    assert scaled(tiops.ones(2)).tolist() == [3, 6]


@pytest.mark.full
def test_a_run_resumes_bit_for_bit(path):
    @tiops.jit
    def step(params, state):
        def loss(params):
            x = tiops.randn((8, 4))
            return (F.dropout(x @ params["layers"][0], 0.3) * params["gain"] - x).var()

        grads, _ = optim.clip_grad_norm(tiops.grad(loss)(params), 1.0)
        optim.adamw(params, grads, state, optim.cosine_lr(state["step"], 0.1, 6))

    tiops.seed(3)
    params = {"layers": [tiops.randn((4, 4))], "gain": tiops.ones(4, "bfloat16")}
    state = optim.init_adam(params)
    for at in range(6):
        if at == 3:
            tiops.save({"run": (params, state), "rng": tiops.random.get_state(), "step": at}, path)
        step(params, state)
    saved = tiops.load(path)
    tiops.random.set_state(saved["rng"])
    for _ in range(saved["step"], 6):
        step(*saved["run"])
    assert_same_trees(saved["run"], (params, state))


@pytest.mark.cpu_only
@pytest.mark.parametrize(
    "offsets", [[(0, 4), (0, 4)], [(0, 4), (8, 12)], [(4, 8), (8, 12)], [(0, 4), (8, 4)], [(0, 4)]]
)
def test_safetensors_that_overlap_or_leave_gaps(offsets, tmp_path):
    fields = {str(at): {"dtype": "F32", "shape": [1], "data_offsets": pair} for at, pair in enumerate(offsets)}
    header = json.dumps(fields).encode()
    (path := tmp_path / "x.safetensors").write_bytes(len(header).to_bytes(8, "little") + header + bytes(8))
    with pytest.raises(ValueError, match="corrupt"):
        tiops.load(path)


@pytest.mark.full
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("is_staged", [False, pytest.param(True, marks=pytest.mark.vulkan_only)])
def test_a_large_safetensors_file_needs_no_second_copy(is_staged, tmp_path):
    size, path = 1 << 28, tmp_path / "x.safetensors"
    tiops.save({"large": np.arange(size // 4, dtype="int32"), "small": np.ones(3)}, path)
    source = f"""
        import re
        from tiops._runtime.gpu import library
        if {is_staged}:  # as on a discrete GPU
            library.is_unified = lambda device: False
        def peak():
            return int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) << 10
        tiops.to_tensor([1]).item()
        open("/proc/self/clear_refs", "w").write("5")
        before = peak()
        found = tiops.load({str(path)!r})
        tiops.synchronize()
        print(peak() - before)
        assert np.array_equal(found["large"].numpy(), np.arange({size // 4}, dtype="int32"))
    """
    assert int(run_program(source).stdout) < size + (32 << 20)
