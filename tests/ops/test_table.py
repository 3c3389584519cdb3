"""Every op against its row of the table: values, special values and gradients."""

import inspect
import sys
from operator import attrgetter

import numpy as np
import pytest
from helpers import SLOW, case, is_our_turn

import tiops
from tiops import _dtypes
from tiops.testing._table import ROWS
from tiops.testing._verify import verify_gradients, verify_values

CORE = {"abs", "exp", "log", "sqrt", "erf", "relu", "sigmoid", "pow", "nextafter", "bernoulli"}
NOT_OPS = {
    *("allclose", "array_equal"),
    *("array_equiv", "shares_memory", "may_share_memory", "promote_types", "issubdtype", "isscalar"),
    *("iscomplexobj", "isrealobj", "asanyarray", "frombuffer", "fromiter", "fromfunction"),
    *("iterable", "seterr", "geterr", "printoptions", "get_printoptions", "set_printoptions"),
    "put_along_axis",
    *("memory_stats", "empty_cache", "profile"),
    *("asarray", "to_tensor", "seed", "no_grad", "synchronize", "get_default_dtype", "set_default_dtype"),
    *("enable_static", "disable_static", "in_dynamic_mode"),
    *("can_cast", "finfo", "iinfo", "isdtype", "result_type", "shape", "ndim", "size"),
    *("broadcast_shapes", "from_dlpack"),
    *("as_torch", "load", "save"),
    *("random.get_state", "random.set_state"),
    *("devices", "device_guard", "get_device", "set_device"),
    *("jit", "grad", "value_and_grad", "vjp", "jvp", "vectorize"),
    *("scan", "fori_loop", "while_loop", "cond", "checkpoint"),
    *("vmap", "jacfwd", "jacrev", "jacobian", "hessian"),
    *("is_bfloat16_supported", "is_compiled_with_cuda", "is_compiled_with_mps"),
}


def cases(gradients):
    """`make test` takes each op in float32, elementwise values in a second dtype, and core ops in all floats."""
    for number, row in enumerate(ROWS.values()):
        dtypes = [dtype for dtype in row.dtypes if not gradients or _dtypes.is_inexact(dtype)]
        others = [dtype for dtype in dtypes if dtype != tiops.float32 and row.name not in SLOW]
        for dtype in dtypes if row.gradient_inputs or not gradients else []:
            core = row.name in CORE and _dtypes.is_inexact(dtype)
            second = others[number % (len(others) or 1) :][: row.elementwise and not gradients and is_our_turn(number)]
            slow = row.name in SLOW and (gradients or (row.name != "special.betainc" and tiops.get_device() != "cpu"))
            yield case(row, dtype, quick=core or (dtype in (tiops.float32, *second) and not slow))


@pytest.mark.parametrize(("row", "dtype"), list(cases(gradients=False)))
def test_values(row, dtype, device):
    assert verify_values(row, dtype, device) <= row.bound(dtype)


@pytest.mark.full_on_gpu
@pytest.mark.parametrize(("row", "dtype"), list(cases(gradients=True)))
def test_gradients(row, dtype, device):
    assert verify_gradients(row, dtype, device) < 0.125


DIFFERENTIABLE = [row for row in ROWS.values() if row.gradient_inputs]


@pytest.mark.cpu_only
@pytest.mark.parametrize(
    "row", [case(row, quick=row.elementwise and (row.name in CORE or len(row.ranges) == 2)) for row in DIFFERENTIABLE]
)
def test_second_derivatives(row):
    assert verify_gradients(row, tiops.float64, "cpu", order=2) <= 1e-6


@pytest.mark.full
@pytest.mark.parametrize(
    ("row", "dtype"),
    [
        case(row, dtype, quick=False)
        for row in DIFFERENTIABLE
        for dtype in (tiops.float32, tiops.complex64)
        if dtype in row.dtypes
    ],
)
def test_second_derivatives_in_single_precision(row, dtype, device):
    assert verify_gradients(row, dtype, device, order=2) < 1e-5


@pytest.mark.parametrize("name", ["exp", "log", "sqrt", "erf", "sigmoid", "pow", "divide"])
def test_a_million_float32_values(name, device):
    """This many also takes the CPU's parallel schedule."""
    assert verify_values(ROWS[name], tiops.float32, device, count=400_000, seed=1) <= ROWS[name].ulps


@pytest.mark.cpu_only
def test_the_core_bounds_are_the_promised_ones():
    promised = dict.fromkeys(("exp", "log", "sin", "cos", "tanh", "erf", "sqrt", "pow"), 1)
    promised |= {"sigmoid": 3, "nextafter": 0}
    assert all(ROWS[name].ulps <= bound for name, bound in promised.items())


@pytest.mark.cpu_only
def test_every_exported_op_is_in_the_table():
    listed = {attrgetter(name)(tiops) for name in NOT_OPS}
    for name in ROWS:
        module, _, function = f"tiops.{name}".partition(":")[0].rpartition(".")
        listed.add(getattr(sys.modules[module], function))
    modules = [sys.modules.get(f"tiops.{name}") for name in ("special", "nn.functional", "linalg", "fft", "random")]
    for module in filter(None, [tiops, *modules]):
        exported = {name: getattr(module, name) for name in module.__all__}
        assert [name for name, item in exported.items() if inspect.isfunction(item) and item not in listed] == []


@pytest.mark.cpu_only
def test_numpys_names_are_aliases():
    aliases = [name for name in tiops.__all__ if getattr(getattr(tiops, name), "__name__", name) != name]
    functions = [name for name in aliases if inspect.isfunction(getattr(tiops, name))]
    assert {"arcsin", "arctan2", "power", "mod", "absolute", "invert"} <= set(functions)
    for name in functions:
        assert getattr(np, name) is getattr(np, getattr(tiops, name).__name__)
