"""Each public function, method and NumPy function takes free sizes, and declares the shapes that its runs have."""

import inspect
import re
from contextlib import suppress
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
import scipy.special
from calls import written

import tiops
from tiops import TraceError, _trees, static
from tiops._dispatch.interpreters import evaluated_by
from tiops._static.replay import Replay
from tiops._tensor.tensor import Layout
from tiops._transforms.jit.tracer import GraphTracer
from tiops.testing._table import ROWS

pytestmark = [pytest.mark.cpu_only, pytest.mark.filterwarnings("ignore")]

NAMES = {"np": np, "sp": scipy.special._ufuncs, "T": tiops, "F": tiops.nn.functional, "written": written}


def read_table():
    for line in Path(__file__).with_name("declared_shapes.txt").read_text().splitlines():
        if heading := re.fullmatch(r"\[(\w+)\]", line):
            arrays = import_module(heading[1]).ARRAYS | {"N": np.zeros(2)}
        elif line and not line.startswith("#"):
            text, *declared = line.split(" | ")
            used = {name: arrays[name] for name in compile(text, "", "eval").co_names if name in arrays}
            yield text, used, declared


TABLE = [*read_table()]


def results_of(text, inputs):
    names = {name: x.shape[0] if name == "N" else x.copy() for name, x in inputs.items()}
    return _trees.flatten(eval(text, NAMES | names))[0]


def shown(results):
    return " ".join(
        f"{x.dtype}{list(x.shape)}".replace(" ", "") if isinstance(x, tiops.Tensor) else repr(x) for x in results
    )


def ranks(results):
    return [getattr(x, "ndim", 0) for x in results]


def check_against_traces(text, arrays, free_axes, results):
    """Where the call is valid for real sizes, the Program gives the same shapes. Nothing is compiled."""
    for resize in lambda n: n, lambda n: 1, lambda n: 0, lambda n: 7:
        shapes = {
            name: [resize(n) if at < free_axes else n for at, n in enumerate(x.shape)] for name, x in arrays.items()
        }
        layouts = {name: Layout.dense("cpu", tiops.asarray(arrays[name]).dtype, tuple(shapes[name])) for name in arrays}
        expected = None
        with (
            suppress(ValueError, IndexError, ArithmeticError, TraceError),
            evaluated_by(graph := GraphTracer("direct")),
        ):
            expected = results_of(text, {name: graph.input(layout) for name, layout in layouts.items()})
        if expected is None or ranks(expected) != ranks(results):  # as after a squeeze
            continue
        with evaluated_by(replay := Replay("cpu", layouts)):
            assert shown(map(replay.resolved, results)) == shown(expected), shapes
            for result, wanted in zip(results, expected, strict=True):
                if isinstance(result, tiops.Tensor):
                    assert tuple(map(replay.resolved, result.shape)) == wanted.shape, shapes


@pytest.mark.parametrize(
    ("text", "arrays", "declared"),
    [pytest.param(*row, id=row[0], marks=[pytest.mark.full] if at % 12 else []) for at, row in enumerate(TABLE)],
)
def test_a_call_with_free_sizes(text, arrays, declared):
    for free_axes, wanted in zip((1, 64), declared, strict=True):
        if wanted == "-":
            continue
        with static.program_guard(static.Program()):
            shapes = {
                name: [None if at < free_axes else n for at, n in enumerate(x.shape)] for name, x in arrays.items()
            }
            results = results_of(text, {name: static.data(name, shapes[name], x.dtype) for name, x in arrays.items()})
        assert shown(results) == wanted
        check_against_traces(text, arrays, free_axes, results)


def test_each_function_that_is_taken_whole_is_called_here_or_by_a_row():
    named = set(re.findall(r"\w+", " ".join([*(text for text, _, _ in TABLE), *ROWS])))
    modules = tiops, tiops.linalg, tiops.fft, tiops.special, tiops.random, tiops.nn.functional
    whole = {
        name
        for module in modules
        for name in module.__all__
        if inspect.unwrap(item := getattr(module, name)) is not item
    }
    assert {"reshape", "softmax", "fft"} <= whole
    assert whole.isdisjoint(["exp", "add", "sum", "max", "matmul"])
    # Two read values, two take no array, and a Program refuses loops.
    assert whole - named == {"allclose", "array_equiv", "profile", "printoptions", "scan", "fori_loop", "while_loop"}
