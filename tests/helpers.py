import os
import subprocess
import sys
import textwrap
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

import tiops
from tiops import _dtypes, _trees
from tiops._dispatch import interpreters
from tiops._runtime import engine

ROOT = Path(__file__).parent.parent


DTYPES = list(_dtypes.ALL)
FLOATS = list(_dtypes.FLOATS)
WIDE = [_dtypes.float32, _dtypes.float64]
COMPLEXES = list(_dtypes.COMPLEXES)
# One dtype for each way in which values are stored or computed.
SAMPLED = [dtype for dtype in DTYPES if dtype.name not in ("int16", "uint8", "uint16", "uint32", "complex128")]
# Continued fractions in float64: long to compile, and slower still in mpmath.
SLOW = {f"special.{name}" for name in ("betainc", "betaincc", "chdtr", "chdtrc", "fdtr", "fdtrc", "stdtr")}
SLOW |= {f"special.{name}" for name in ("jv", "jve", "yv", "yve", "yn", "iv", "ive", "kv", "kve", "kn")}


def is_our_turn(number):
    """The CPU and the GPU take some of `make test`'s cases in turns."""
    return number % 2 == (tiops.get_device() == "cpu")


def case(*values, quick):
    """A parameter set that only `make test-full` runs, unless it is `quick`."""
    name = "-".join(str(getattr(value, "name", value)) for value in values)
    return pytest.param(*values, id=name, marks=[] if quick else [pytest.mark.full])


def values_of(item):
    """`np.asarray`, also of a tensor on the tape."""
    return np.asarray(item.detach() if isinstance(item, tiops.Tensor) else item)


def assert_same(actual, expected):
    """The same shape, dtype and bits, except that any NaN stands for any other."""
    actual, expected = values_of(actual), values_of(expected)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    if actual.dtype.kind == "c":
        assert_same(actual.real, expected.real)
        assert_same(actual.imag, expected.imag)
    elif _dtypes.is_inexact(actual.dtype):
        with np.errstate(invalid="ignore"):
            nan = np.isnan(expected)
            np.testing.assert_array_equal(np.isnan(actual), nan)
        bits = f"u{actual.itemsize}"
        wrong = (actual.view(bits) != expected.view(bits)) & ~nan
        assert not wrong.any(), f"at {np.argwhere(wrong)[:5].tolist()}: {actual[wrong][:5]} != {expected[wrong][:5]}"
    else:
        np.testing.assert_array_equal(actual, expected)


def launches():
    return engine.engine_for(tiops.get_device()).launches


@contextmanager
def raises_once_run(error, match=None):
    """As `pytest.raises`, for an update whose bad value a GPU finds after the call."""
    with pytest.raises(error, match=match):  # noqa: PT012
        yield
        tiops.synchronize()


def profile_of(function, *arguments):
    """Return the profile of a call, once it is warm."""
    function(*arguments)
    with tiops.profile(synchronize=False) as costs:
        function(*arguments)
    return costs


def launches_of(function, *arguments):
    """Return how many kernels a call launches, those that copy included, once it is warm."""
    costs = profile_of(function, *arguments)
    return costs.launches + costs.copies


def largest_result(function, *arguments):
    """Return the most elements in a result of an op that a call runs, those in the bodies of loops included."""
    sizes = []

    class Sizes(interpreters.Evaluator):
        def process(self, call, below):
            results, signature = super().process(call, below)
            graphs = [call.params["loop"].body] if "loop" in call.params else call.params.get("branches", ())
            inner = (var.spec for graph in graphs for node in graph.nodes for var in node.results)
            sizes.extend(int(np.prod(x.shape)) for x in (*results, *inner))
            return results, signature

    with interpreters.evaluated_by(Sizes()):
        function(*arguments)
    return max(sizes)


def assert_same_trees(actual, expected):
    (actual, structure), (expected, expected_structure) = _trees.flatten(actual), _trees.flatten(expected)
    assert structure == expected_structure
    for found, right in zip(actual, expected, strict=True):
        assert_same(found, right)


def assert_fuses_exactly(function, *arguments):
    """The function gives the same bits under jit as without, from the same random stream."""
    tiops.seed(5)
    expected = function(*arguments)
    tiops.seed(5)
    assert_same_trees(tiops.jit(function)(*arguments), expected)


def run_python(*arguments, check=True, timeout=600, **environment):
    """Run Python in a new process. A variable set to None is removed."""
    env = {name: value for name, value in {**os.environ, **environment}.items() if value is not None}
    command = [sys.executable, *arguments]
    done = subprocess.run(command, capture_output=True, text=True, env=env, timeout=timeout, cwd=ROOT)
    assert not check or done.returncode == 0, done.stdout + done.stderr
    return done


def run_program(source, **environment):
    return run_python("-c", "import numpy as np, tiops\n" + textwrap.dedent(source), **environment)


def run_silently(source, **environment):
    """Run a program that must end in time, with status 0, and print nothing: no warning at exit, for one."""
    done = run_program(source, timeout=240, **environment)
    assert done.stdout + done.stderr == ""
