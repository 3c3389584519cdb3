"""A gradient is never lost unasked: at a conversion, or at an argument that is read as a plain number."""

import array
import cmath
import copy
import dataclasses
import inspect
import math
import pickle
import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from calls import CALLS, Call, split
from helpers import case

import tiops
from tiops import GradientError, _trees, custom_vjp, grad, jvp, to_tensor, vjp
from tiops._interop.numpy.functions import ROUTES
from tiops.testing._samples import usual
from tiops.testing._table import ROWS

X = np.float32([2, 3])
MATRIX = np.float32([[1, 2], [3, 4]])


def close(actual, expected):
    np.testing.assert_allclose(actual.numpy(), expected, rtol=1e-5)


def assigned(y):
    np.zeros(2)[:] = y


def in_a_thread(function, *arguments):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function, *arguments).result()


def module(name):
    return pytest.importorskip(name)


# On the tape too.
TO_ARRAYS = {
    "asarray": np.asarray,
    "array of items": lambda y: np.array([y[0] * y[1], y[1]]),
    "array of rows": lambda y: np.array([y, y]),
    "NumPy's function of a list": lambda y: np.sum([y[0], y[1]]),
    "ndarray's method": MATRIX.dot,
    "assignment": assigned,
    "in place": lambda y: np.zeros(2).__iadd__(y),
    "host call": lambda y: np.emath.sqrt(y),
    "np.vectorize": np.vectorize(math.sin),
    "list": lambda y: tiops.asarray([y[0], y[1]]),
    "list as an operand": lambda y: y + [y[0], 1.0],
    "DLPack": np.from_dlpack,
    "from_dlpack": tiops.from_dlpack,
    "thread": lambda y: in_a_thread(np.asarray, y),
    "closure of jit": lambda y: tiops.jit(lambda x: x * np.asarray(y))(X),
    "scipy.linalg": lambda y: module("scipy.linalg").toeplitz(y),
    "scipy.special": lambda y: module("scipy.special").ber(y),
    "scipy.sparse": lambda y: module("scipy.sparse").csr_array(MATRIX) @ y,
    "pandas": lambda y: module("pandas").Series(X) * y,
    "xarray": lambda y: module("xarray").DataArray(y).values,
}
TO_NUMBERS = {
    "float": lambda y: float(y[0]),
    "complex": lambda y: complex(y[0]),
    "math": lambda y: math.sin(y[0]),
    "math.fsum": math.fsum,
    "cmath": lambda y: cmath.exp(y[0]),
    "array.array": lambda y: array.array("d", y),
    "NumPy's scalar": lambda y: np.float64(y[0]),
    "to_tensor": to_tensor,
    "pickle": pickle.dumps,
    "float in a thread": lambda y: in_a_thread(lambda: float(y.sum())),
    "float of a jitted result": lambda y: float(tiops.jit(tiops.sum)(y)),
    "float in an inner grad": lambda y: grad(lambda x: x * float(y[0]))(1.0),
}
TRANSFORMS = {
    "grad": lambda f: grad(f)(X),
    "vjp": lambda f: vjp(f, X),
    "jvp": lambda f: jvp(f, (X,), (X,)),
}


@pytest.mark.parametrize("name", [*TO_ARRAYS, *TO_NUMBERS])
def test_a_differentiated_value_is_not_converted(name):
    convert = (TO_ARRAYS | TO_NUMBERS)[name]
    for transform in TRANSFORMS.values():
        for function in convert, lambda y: convert(y * 2):
            with pytest.raises(GradientError, match=r"\.detach\(\)"):
                transform(function)


@pytest.mark.parametrize("name", TO_ARRAYS)
def test_a_tensor_on_the_tape_is_not_converted_to_an_array(name):
    x = to_tensor(X, requires_grad=True)
    for y in x, x * 2:
        with pytest.raises(GradientError, match=r"\.detach\(\)"):
            TO_ARRAYS[name](y)


def test_an_element_of_an_array_takes_no_differentiated_value():
    with pytest.raises((GradientError, ValueError)) as caught:  # NumPy wraps the error of anything that has items
        grad(lambda x: np.zeros(1).__setitem__(0, x))(1.0)
    assert isinstance(caught.value.__cause__ or caught.value, GradientError)
    with pytest.raises(TypeError, match="bytes-like"):
        grad(memoryview)(X)


def test_what_is_asked_for_still_reads():
    x, seen = to_tensor(X, requires_grad=True), []
    loss = (x * x).sum()
    assert float(loss) == loss.item() == loss.numpy() == complex(loss) == np.asarray(loss.detach()) == 13
    with tiops.no_grad():
        assert np.asarray(x).tolist() == tiops.asarray([x[0], x[1]]).tolist() == [2, 3]

    def function(y):
        seen.append(total := (y * y).sum())
        assert total.item() == total.numpy() == int(total) == float(total.detach()) == 13
        assert (f"{total:.0f}", y.tolist(), bool(total), np.digitize(y, [2.5]).tolist()) == ("13", [2, 3], True, [0, 1])
        assert float(loss) == float(loss * 1) == 13  # on the tape, but no function of y
        with tiops.no_grad():
            assert float(total) == 13
        return total

    close(grad(function)(X), 2 * X)
    assert float(seen[0]) == np.array(seen)[0] == 13  # its gradient has been taken


def test_a_failed_transform_leaves_nothing_watched():
    seen = []
    with pytest.raises(ZeroDivisionError):
        grad(lambda y: seen.append(y) or 1 / 0)(2.0)
    assert float(seen[0]) == 2


@dataclasses.dataclass
class Holder:
    y: object


@pytest.mark.parametrize(
    "same", [copy.copy, copy.deepcopy, tiops.asarray, tiops.array, lambda y: dataclasses.asdict(Holder(y))["y"]]
)
def test_a_copy_inside_grad_passes_the_gradient(same):
    gradient = grad(lambda y: (same(y) * y).sum())
    close(gradient(X), 2 * X)
    close(tiops.jit(gradient)(X), 2 * X)


def test_to_tensor_in_a_jitted_function_does_not_hide_from_grad():
    function = tiops.jit(lambda y: (to_tensor(y) * y).sum())
    x = to_tensor(X, requires_grad=True)
    for call in lambda: function(x), lambda: grad(function)(X):
        with pytest.raises(GradientError, match="to_tensor"):
            call()


def test_a_program_takes_no_differentiated_feed():
    with pytest.raises(GradientError, match="feed"):
        grad(lambda y: tiops.static.Executor().run(tiops.static.Program(), {"x": y}, []))(X)


def test_closures_pass_their_gradient_or_raise():
    close(grad(lambda y: tiops.jit(lambda x: x * y)(X).sum())(X), X)
    close(grad(lambda y: in_a_thread(lambda: (y * y).sum()))(X), 2 * X)
    with pytest.raises(tiops.TraceError, match="pass it as an argument"):
        grad(lambda y: tiops.vectorize(lambda x: x * y)(X).sum())(2.0)

    def closing(y, read):
        scaled = custom_vjp(lambda x: x * read(y))
        scaled.defvjp(lambda x: (x * read(y), None), lambda _, g: (g,))
        return scaled(y)

    for read in float, np.asarray, lambda y: y:
        with pytest.raises(GradientError):
            grad(closing)(2.0, read)


def sine(forward, backward):
    function = custom_vjp(lambda x: forward(x)[0])
    function.defvjp(forward, backward)
    return function


@pytest.mark.parametrize("result", [lambda x: np.sin(np.asarray(x)), math.sin, lambda x: tiops.asarray(math.sin(x))])
def test_a_forward_rule_may_leave_the_tape(result):
    function = sine(lambda x: (result(x), x), lambda x, g: (g * tiops.cos(x),))
    close(grad(lambda x: function(x) * x)(1.0), math.cos(1) + math.sin(1))
    close(grad(grad(function))(1.0), -math.sin(1))
    function(x := to_tensor(1.0, requires_grad=True)).backward()
    close(x.grad, math.cos(1))


def test_residuals_from_numpy_give_one_derivative_and_no_more():
    function = sine(lambda x: (math.sin(x), math.cos(x)), lambda slope, g: (g * slope,))
    close(grad(function)(1.0), math.cos(1))
    close(jvp(function, (1.0,), (2.0,))[1], 2 * math.cos(1))
    with pytest.raises(GradientError, match="gradient has no gradient"):
        grad(grad(function))(1.0)


def test_a_backward_rule_in_numpy_gives_one_derivative_and_no_more():
    function = sine(lambda x: (math.sin(x), x), lambda x, g: (float(g) * math.cos(x),))
    close(grad(function)(1.0), math.cos(1))
    for call in lambda: grad(grad(function))(1.0), lambda: jvp(function, (1.0,), (1.0,)):
        with pytest.raises(GradientError, match=r"float|gradient has no gradient"):
            call()
    w = to_tensor(2.0, requires_grad=True)
    close(slope := grad(lambda x: function(x * w) * w)(0.5), 4 * math.cos(1))
    with pytest.raises(GradientError, match="gradient has no gradient"):
        slope.backward()


@pytest.mark.cpu_only
def test_as_torch_is_a_transform_too():
    x = module("torch").ones((), requires_grad=True)
    with pytest.raises(GradientError, match="float"):
        tiops.as_torch(lambda y: y * math.sin(y))(x)


def bowl(x):
    return ((x - np.array([1.0, 2.0])) ** 2).sum() + (x[0] - 1) ** 4


METHODS = "SLSQP L-BFGS-B BFGS CG TNC Newton-CG trust-constr trust-ncg trust-krylov trust-exact dogleg"


@pytest.mark.full_on_gpu
@pytest.mark.parametrize("method", METHODS.split())
def test_scipy_minimizes(method):
    def hessian(x):
        return tiops.stack([jvp(grad(bowl), (x,), (row,))[1] for row in np.eye(2)])

    options = {"hess": hessian} if method.startswith(("trust", "dogleg")) else {}
    if method == "SLSQP":
        options["constraints"] = {"type": "ineq", "fun": lambda x: tiops.sum(x), "jac": grad(tiops.sum)}
    for objective in tiops.value_and_grad(bowl), tiops.jit(tiops.value_and_grad(bowl)):
        found = module("scipy.optimize").minimize(objective, np.zeros(2), jac=True, method=method, **options)
        np.testing.assert_allclose(found.x, [1, 2], atol=1e-3)


@pytest.mark.full_on_gpu
@pytest.mark.filterwarnings("ignore:LowRankMatrix is scipy-internal")  # SciPy 1.13 warns of its own call
def test_scipys_other_solvers():
    optimize, slope = module("scipy.optimize"), grad(bowl)
    found = [
        *(optimize.root(slope, np.zeros(2), method=method).x for method in ("hybr", "lm", "broyden1")),
        *(optimize.least_squares(slope, np.zeros(2), method=method).x for method in ("trf", "lm")),
        module("scipy.integrate").solve_ivp(lambda _, x: -slope(x), (0, 9), np.zeros(2), rtol=1e-6).y[:, -1],
    ]
    np.testing.assert_allclose(found, [[1, 2]] * len(found), atol=1e-3)
    assert isinstance(np.atleast_1d(to_tensor(X)), tiops.Tensor)


def total_of(result):
    """Weigh the elements unequally, since the plain sum of some results is constant."""
    parts = (tiops.asarray(leaf) for leaf in _trees.flatten(result)[0])
    return sum((x.real.astype("float64").ravel() * np.sin(1 + np.arange(x.size))).sum() for x in parts)


def assert_arrives(function, values, at):
    """An argument gets the gradient that differences give, or else is refused with an error that says so."""

    def total(value):
        tiops.seed(0)
        given = [to_tensor(x) if isinstance(x, np.ndarray) else x for x in values]
        return total_of(function(*given[:at], value, *given[at + 1 :]))

    point = np.asarray(values[at])
    x = to_tensor(point, requires_grad=True)
    try:
        if (found := total(x)).requires_grad:
            found.backward()
    except (GradientError, TypeError, ValueError) as error:
        if not re.search("gradient|must be a", str(error)):
            raise
        return
    direction, step = np.cos(np.arange(point.size)).reshape(point.shape), 1e-5
    ahead, behind = (total(to_tensor(point + side * step * direction)).item() for side in (1, -1))
    slope = 0.0 if x.grad is None else (x.grad.numpy() * direction).sum()
    assert slope == pytest.approx((ahead - behind) / (2 * step), rel=1e-5, abs=1e-7)


@pytest.fixture
def _in_float64():
    tiops.set_default_dtype("float64")
    yield
    tiops.set_default_dtype("float32")


def arguments():
    for call in map(Call, split(CALLS)):
        for at, (name, value) in enumerate(zip(call.names, call.values, strict=True)):
            if np.asarray(value).dtype.kind == "f" and name != "gaps":
                marks = [] if isinstance(value, float) else [pytest.mark.full]
                yield pytest.param(call, at, id=f"{call.source} in {name}", marks=marks)


@pytest.mark.cpu_only
@pytest.mark.usefixtures("_in_float64")
@pytest.mark.parametrize(("call", "at"), list(arguments()))
def test_every_argument_passes_its_gradient_or_raises(call, at):
    assert_arrives(call, call.values, at)


@pytest.mark.cpu_only
@pytest.mark.usefixtures("_in_float64")
@pytest.mark.parametrize(
    ("row", "at"),
    [
        case(row, at, quick=False)
        for row in ROWS.values()
        for at in range(len(row.ranges))
        if "f" in row.kinds and at not in row.gradient_inputs  # test_table.py checks the others
    ],
)
def test_an_input_that_the_table_gives_no_gradient_has_none_or_raises(row, at):
    rng, shape = np.random.default_rng(1), (3,) if row.elementwise else (2, 3, 2)
    assert_arrives(row.op, [usual(rng, tiops.float64, span, shape) for span in row.ranges], at)


# Parameters that take no float, or only compare with one.
STRUCTURAL = """
approximate assume_unique atol axes axis axis1 axis2 axisa axisb axisc bias bitorder casting compute_uv copy count
decimals deg descending destination device dim dimensions dtype edge_order endpoint equal_nan full_matrices generator
hermitian ignore_index include_initial indexing indices_or_sections invert k keepdims kind kth largest M mask_func
method mode more N n n_cols n_rows ndim ndmin norm normalized_shape num num_classes num_samples offset optimize options
order orthogonalize out overwrite_x pad_width reduction replace replacement reps retstep return_counts return_index
return_inverse return_sign returned rowvar s sections shape shift side size sorted sorter source sparse stable start
check_finite lower overwrite_a overwrite_b perturb_singular trans unit_diagonal
dilation groups output_padding padding stride
inplace log_target reduce size_average
align_corners antialias ceil_mode count_include_pad divisor_override downscale_factor kernel_size norm_type output_size
padding_mode recompute_scale_factor return_indices scale_factor upscale_factor
cov dims full increasing obj stat_length subok training trim type UPLO upper workers wrap
"""
# Functions that give no floats, or whose second argument only names a norm or chooses a result.
STEPS = """
cond diag_indices digitize intersect1d setdiff1d setxor1d tril_indices triu_indices
all allclose any array_equal isclose isin linalg.cond linalg.matrix_rank matrix_norm matrix_rank may_share_memory
randint real_if_close shares_memory trim_zeros
"""


@pytest.mark.cpu_only
def test_every_function_with_a_second_number_is_among_the_calls():
    modules = tiops, tiops.special, tiops.linalg, tiops.fft, tiops.nn.functional, tiops.random
    functions = [(name, getattr(module, name)) for module in modules for name in module.__all__]
    inputs = {name.partition(":")[0].split(".")[-1]: len(row.ranges) for name, row in ROWS.items()}
    ops = [(f.__name__, f) for name, f in functions if inspect.isfunction(f) and name in inputs]
    adapters = [(name, route.adapter) for name, route in ROUTES.items() if route.adapter]
    missing = {
        name
        for name, function in [*ops, *adapters]
        if len(set(inspect.signature(function).parameters) - set(STRUCTURAL.split())) > inputs.get(name, 1)
        and f".{name.split('.')[-1]}(" not in CALLS
    }
    assert missing <= set(STEPS.split())


def test_a_rule_that_computes_from_what_it_reads_serves_one_order():
    square, seen = tiops.custom_vjp(lambda x: x * x), []
    square.defvjp(lambda x: (x * x, x), lambda x, g: tiops.to_tensor(2 * x.numpy() * g.numpy()))
    assert tiops.grad(square)(3.0).item() == 6
    with pytest.raises(tiops.GradientError, match="its gradient has no gradient"):
        tiops.grad(tiops.grad(square))(3.0)
    square.defvjp(lambda x: (x * x, x), lambda x, g: seen.append(x.item()) or 2 * x * g)
    assert tiops.grad(tiops.grad(square))(3.0).item() == 2
