"""NumPy's functions on tensors. Each expression is evaluated on arrays, which is the reference, and then on tensors."""

import inspect
import io
import operator

import numpy as np
import pandas as pd
import pytest
import scipy.special
from helpers import assert_same, case, launches

import tiops
from tiops import _trees
from tiops._interop.numpy import functions

_rng = np.random.default_rng(0)
_square = _rng.normal(size=(3, 3))
ARRAYS = {
    "x": _rng.normal(size=(3, 4)),
    "y": _rng.normal(size=(3, 4)),
    "p": _rng.uniform(0.1, 0.9, (3, 4)),
    "v": _rng.normal(size=4),
    "a": _square,
    "s": _square @ _square.T + np.eye(3),
    "z": _rng.normal(size=(3, 4)) + 1j * _rng.normal(size=(3, 4)),
    "n": np.array([[1, np.nan, 3, 2.5], [np.nan, 5, -1, 0.5], [2, 4, np.nan, 7]]),
    "i": np.array([[25, -7, 3, 15], [1, 35, -15, 2], [4, 4, 9, 150]]),
    "f": np.float32([[1, 2**-30, 3, 2**80], [2**-30, 5, 1, 2**80], [1, 4, 2**-30, 7]]),
    "k": np.array([2, 0, 2, 1]),
    "m": np.array([[1, 0, 1, 1], [0, 1, 1, 0], [1, 1, 0, 1]], bool),
}
NAMES = {"np": np, "la": np.linalg, "sp": scipy.special._ufuncs, "X": ARRAYS["x"], "K": ARRAYS["k"], "M": ARRAYS["m"]}


def each(template, names):
    return "; ".join(template.replace("@", name) for name in names.split())


def listed(*texts):
    return [part.strip() for text in texts for line in text.splitlines() for part in line.split(";") if part.strip()]


QUICK = listed(
    """
    np.exp(x); X * y; sp.erf(x); np.sum(x, 0, keepdims=True); np.concatenate([x, X], 1); np.where(m, x, 0.1)
    np.zeros_like(x, shape=2); np.ones(3, like=x); np.add.reduce(x); np.add(x, 1, out=x * y, where=m); la.solve(s, x)
    np.lib.stride_tricks.sliding_window_view(x, 2, 1)
    """
)
UFUNCS = listed(
    each("np.@(p)", "abs fabs sqrt cbrt square log log1p arcsin arctanh tanh rint floor sign deg2rad degrees modf"),
    each("np.@(p, y)", "add divide power float_power divmod fmod hypot arctan2 maximum logaddexp2 less logical_xor"),
    each("np.@(n, y)", "fmax fmin heaviside"),
    each("np.@(i, k + 1)", "floor_divide left_shift bitwise_and"),
    each("sp.@(p)", "erfc psi expit gammaln ndtri log1p"),
    each("np.@.reduce(x, 1)", "multiply maximum fmin logical_or logaddexp"),
    each("np.@.accumulate(x, 1)", "add multiply maximum logaddexp"),
    """
    np.invert(m); np.reciprocal(i); np.conjugate(z); np.isnan(n); np.add(x, [0.1, 0.2, 0.3, 0.4]); np.add(x, [v, v, v])
    np.matmul(a, x); np.vecdot(x, y, axis=0); sp.xlogy(2.0, p); np.heaviside(k, v); np.float_power(i, 2)
    np.add(i, 1, dtype=float); np.add(x, y, dtype=int, casting='unsafe'); np.less(x, y, dtype=bool)
    np.add(i, i, signature='dd->d'); np.add(x, y, casting='no'); np.sqrt(i * i, dtype='f8')
    np.add(x, 1.5, casting='safe'); np.rint(v); np.gcd(i, 6); np.frexp(x)
    np.add(v, 1, out=x * 1); np.add(1, 0.1, out=x * 1); np.divide(x, k, out=y * 1, where=k != 0)
    np.divmod(x, p, out=(None, y * 1)); np.add(x, y, out=i * 1, casting='unsafe')
    np.add.reduce(x, None); np.add.reduce(x, (0, 1), keepdims=True); np.maximum.reduce(x, 1, initial=0, where=m)
    np.add.reduce(i, dtype=float); np.bitwise_xor.reduce(i, None, keepdims=True); np.logical_xor.reduce(m)
    np.add.reduce(x, out=v * 1); np.add.reduce(x[0, 0]); np.multiply.outer(v, x); np.subtract.outer(K, v)
    np.divide(i, 7, out=x * 1); np.sqrt(i * i + 1, out=x * 1); np.add(i, 0.1, out=x * 1, where=m)
    np.add.reduce(f, out=v * 1); np.multiply.accumulate(f, out=y * 1); np.add(f, f * 3, out=y * 1)
    np.add.outer(2, v); np.add.accumulate(i, dtype=float); np.bitwise_or.accumulate(i)
    """,
)
REDUCTIONS = listed(
    each("np.@(x)", "sum prod mean std var max amin all any argmax ptp median cumsum cumprod count_nonzero average"),
    each("np.@(n, 1)", "nansum nanprod nanmean nanstd nanmax nanargmin nanmedian nancumsum nancumprod"),
    each("np.@(x, 0, where=m, keepdims=True)", "sum prod mean var std any all"),
    each("np.@(n, 1, where=m)", "nansum nanmean nanvar"),
    each("np.@(n, 1, where=m, initial=2)", "nanprod nanmax nanmin"),
    each("np.@(x, 1, initial=0.3)", "sum prod max min"),
    each("np.@(f, 0, out=v * 1)", "sum nanprod mean"),
    each("np.@(i, 0, out=v * 1)", "mean nanmean var std"),
    """
    np.std(x, 1, None, None, 1); np.var(x, correction=1); np.var(x, 1, ddof=1, mean=y[:, :1]); np.var(z, where=m)
    np.sum(x, keepdims=np._NoValue); np.sum(a=x, axis=-1); np.sum(i, dtype='f8'); np.sum(x, 0, None, v * 1)
    np.sum(X, where=m); np.max(x[:0], 0, initial=1); np.max(i, 0, where=m, initial=-9); np.sum(i, where=[1, 0, 1, 0])
    np.average(x, 1, v * v, True); np.average(x, (1, 0), p.T, keepdims=True); np.cumulative_sum(v, include_initial=True)
    np.quantile(x, [0.1, 0.7], 1); np.percentile(x, [10, 70], method='lower'); np.nanpercentile(n, 30, keepdims=True)
    np.median(x, 0, overwrite_input=True); np.trace(x, 1); np.cov(x, y); np.cov(v); np.cov(x, rowvar=False, ddof=0)
    np.corrcoef(x); np.trapezoid(x, v); np.trapezoid(x, y, axis=0); np.trapezoid(v, dx=0.1); np.diff(x, 2, prepend=0.1)
    np.gradient(x); np.gradient(x, np.arange(4.0) ** 2, axis=1, edge_order=2); np.gradient(x, 0.1, [1, 2, 4, 5.5])
    np.trapezoid(x, dx=v, axis=0); np.trapezoid(x, v[:3], axis=0); np.percentile(x, k * 11 + 1)
    np.cumsum(f, 1, out=y * 1); np.cumulative_prod(f, axis=0, out=y * 1); np.trace(f[None], 1, 1, 2, out=v[:1] * 1)
    np.gradient(n, axis=1); np.gradient(x, 2, edge_order=2)
    """,
)
ARRANGING = listed(
    each("np.@([x, y])", "concatenate stack vstack hstack dstack column_stack block"),
    each("np.@(x)", "ravel transpose flip fliplr flipud rot90 squeeze atleast_3d tril diag diagonal copy sort argsort"),
    each("np.@(x)", "ones_like zeros_like unstack matrix_transpose fix sinc i0 isreal isposinf"),
    each("np.@(z)", "real imag angle iscomplex"),
    each("np.pad(x, (1, 2), '@')", "constant edge reflect wrap maximum minimum mean median linear_ramp"),
    each("np.pad(i, (3, 2), '@')", "mean median linear_ramp"),
    """
    np.concatenate((x, y), None); np.concatenate([i, i], dtype=float); np.concatenate([v, [0.1]])
    np.concatenate([x, y], dtype=int, casting='unsafe'); np.stack([v, v], 1, x[:2].T * 1); np.concatenate(x)
    np.append(x, 0.1); np.hstack([v, 0.1]); np.broadcast_arrays(v, 0.1); np.dot(0.1, x); np.isin(0.1, v * 0 + 0.1)
    np.block([[a, x], [a.T, y]]); np.append(x, 0.1 * v); np.append(x, y, 0); np.delete(x, [1, -1], 1); np.delete(x, 3)
    np.reshape(x, (2, -1)); np.reshape(x, (2, 6), order='F'); np.ravel(x, 'F'); np.ravel(x.T, 'K'); np.ravel(x.T, 'A')
    np.moveaxis(x, 0, 1); np.rollaxis(x[None], 2, 1); np.swapaxes(x, 0, 1); np.expand_dims(x, (0, 2)); np.rot90(x, 3)
    np.rot90(x, 2); np.broadcast_to(v, (2, 4), subok=True); np.broadcast_arrays(x, v); np.tile(v, 2); np.roll(x, 1)
    np.repeat(v, 2); np.split(x, 2, 1); np.array_split(v, 3); np.hsplit(x, 2); np.vsplit(x, [1]); np.dsplit(x[None], 2)
    np.meshgrid(v, v * 2); np.diagflat(v, 1); np.triu(x, 1); np.sort(x, None, 'stable'); np.argsort(x, 0, stable=False)
    np.take(x, k); np.take(x, k, 1); np.take(x, i, mode='wrap'); np.take(x, i, 1, mode='clip'); np.take(v, m)
    np.take_along_axis(x, k[None], 1); np.searchsorted(np.sort(X[0]), v, 'right'); np.isin(i, [4, 3], kind='sort')
    np.clip(x, -0.1, y); np.clip(x, None, 0.1); np.clip(x, min=0); np.clip(i * 1.0 * v, 0.5, 9); np.clip(X, v, 5)
    np.round(x, 2); np.around(x * 100, -1); np.round(i, -1); np.round(z, 1); np.nan_to_num(n, nan=0.1)
    np.pad(m, 1, 'mean'); np.pad(x, 2, 'mean', stat_length=(1, 2)); np.pad(x, 2, 'linear_ramp', end_values=(1, -3))
    np.pad(x, 1, constant_values=(0.1, 0.2)); np.select([m, x > 0], [x, y], 0.1); np.isclose(x, y, atol=1)
    np.full_like(x, 0.1); np.full_like(i, 2.7, shape=(2,)); np.ones_like(x, bool); np.zeros_like(x, order='F')
    np.linspace(v, v + 1, 3, axis=1); np.astype(i, float); np.polyval(v, x); np.polyval([1, 0.1], x); np.where(m, X, y)
    np.linspace(v[0], 2, 3, retstep=True)
    np.zeros((2, 1), like=x); np.full(2, 7, like=x); np.arange(0, 1, 0.1, like=x); np.eye(2, like=x)
    np.asarray([0.1], like=x); np.array([v, v], like=x); np.asarray(x, like=x); np.ascontiguousarray(x.T, like=x)
    np.lib.stride_tricks.sliding_window_view(x, (2, 3)); np.lib.stride_tricks.sliding_window_view(v, (2, 2), (0, 0))
    """,
)
ALGEBRA = listed(
    each("la.@(s)", "inv det slogdet cholesky eigvalsh svdvals pinv norm cond matrix_norm vector_norm trace"),
    each("np.fft.@(x)", "fft ifft rfft fft2 rfftn fftshift"),
    """
    np.dot(a, x); np.dot(a, x, out=y * 1); np.vdot(x, y); np.inner(x, y); np.outer(x, v); np.kron(v, a); np.cross(a, s)
    np.tensordot(x, y); np.einsum('ij,kj', x, y); np.einsum(x, [0, 1], [1]); la.multi_dot([a, s, x, v])
    la.norm(x, 1, 0, True); la.norm(x, 2); la.svd(x, compute_uv=False); la.svd(x, False).S; la.eigh(a, 'U')[0]
    la.svd(a, hermitian=True).S; la.pinv(x, 1e-3); la.pinv(a, hermitian=True); la.matrix_power(a, 3)
    abs(la.qr(x, 'r')); la.lstsq(x.T, v)[0]; la.cholesky(s, upper=True); la.matrix_rank(x); la.matrix_rank(v)
    np.fft.fft(x, 6, 0, 'ortho'); np.fft.irfft(z, norm=None); np.fft.fft(z, out=z * 1)
    """,
)
METHODS = listed(
    """
    x.sum(0, out=None, where=m); x.max(1, initial=0); x.std(ddof=1, where=m); x.var(out=None); x.cumsum(1, out=y * 1)
    x.round(1); x.clip(0, 1, out=y * 1); x.trace(); x.diagonal(1); x.repeat(2, 0); z.conjugate(); x.copy('F')
    x.ravel('F'); x.flatten('F'); x.reshape(6, 2, order='F'); x.take(i, mode='wrap'); x.argmax(0, out=k * 1)
    i.astype(float, casting='safe', order='C', subok=False)
    """
)
# The shapes of these depend on the data, so no graph can hold them.
EAGER = listed(
    """
    np.unique(i, True, True, True); np.unique(i % 2, axis=1); np.unique_counts(i); np.nonzero(m); np.where(m)
    np.argwhere(m); np.flatnonzero(m); np.bincount(k, v, 5); np.compress(k, x, 1); np.extract(m, x); np.union1d(i, k)
    x.compress([True, False, True], 0); np.repeat(v, k); np.trim_zeros(i)
    """
)
ON_HOST = listed(
    """
    np.emath.sqrt(x); np.emath.power(x, 0.5); np.spacing(x)
    np.pad(x, 1, 'reflect', reflect_type='odd'); np.max(z); sp.erf(z); sp.struve(1, x); np.where(m, 'a', 'b')
    np.zeros_like(x, dtype=object); np.concatenate([k, np.array(['a'])]); np.sum(x, 0, out=np.zeros(4))
    np.exp(x, out=np.zeros((3, 4))); np.apply_along_axis(np.sum, 0, x)
    np.percentile(x, 5, 0, np.zeros(4), overwrite_input=True); np.mean(i, dtype=int); np.full(2, 'a', like=x)
    np.broadcast_arrays(v, None); np.add(x, y, order='F')
    np.timedelta64(2, 's') * k
    """
)
WRITES = listed(
    """
    np.copyto(x, y); np.copyto(x, v, where=m); np.copyto(x, 0.1); np.copyto(x, i); np.put(x, k * 3, [0.1, 7])
    np.put(x.T, [50, -1], v, 'clip'); x.put(1, 0.1); np.putmask(x, m, v[:3]); np.place(x, m, v); np.fill_diagonal(x, v)
    np.fill_diagonal(x.T, 0.1, wrap=True); np.put_along_axis(x, k[None, :1], 0.1, 1); np.add.at(x, (0, k), v)
    np.add.at(x[1], K, 0.1); np.maximum.at(x[1], k, v); np.negative.at(x, 1); np.exp(y, out=x); np.frexp(y, x, None)
    np.cumsum(x, 1, out=x); np.quantile(y, 0.3, 0, x[0], method='hazen'); np.nan_to_num(n, copy=False)
    np.choose(k, [v, v * 2, v * 3], out=x[2]); np.add(x[:, :-1], x[:, 1:], out=x[:, 1:])
    """
)
FREE = listed("np.exp(x); np.var(x, 0, where=m); np.sum(x, 1, initial=1); np.dot(a, x, out=y * 1); np.append(x, y, 0)")
NUMERICS = listed(
    """
    np.histogram(x, 3); np.polyfit(v, x[0], 1); np.interp(v, K * 0 + [0, 1, 2, 3], x[0]); np.lexsort((k, v))
    np.subtract.reduce(x); np.add.reduceat(v, [0, 2]); np.quantile(x, 0.3, method='hazen'); np.convolve(x[0], v)
    np.percentile(x, 5, method='weibull', overwrite_input=True); np.divide.accumulate(x); np.fmax.reduceat(x, K)
    """
)
ON_DEVICE = QUICK + NUMERICS + UFUNCS + REDUCTIONS + ARRANGING + ALGEBRA + METHODS


def cases(texts, quick=()):
    return [case(text, quick=text in quick) for text in texts]


def inputs_of(text, make=np.copy):
    return {name: make(ARRAYS[name]) for name in compile(text, "", "eval").co_names if name in ARRAYS}


def evaluate(text, inputs):
    return eval(text, NAMES | inputs)


def assert_close(found, expected, device):
    """`device` is where every result must be, or None if none may be a tensor."""
    found, expected = _trees.flatten(found)[0], _trees.flatten(expected)[0]
    for item, right in zip(found, map(np.asarray, expected), strict=True):
        assert (str(item.device) if isinstance(item, tiops.Tensor) else None) == device
        item = np.asarray(item)
        assert (item.dtype, item.shape) == (right.dtype, right.shape)
        if right.dtype.kind in "fc":
            np.testing.assert_allclose(item, right, rtol=1e-11, atol=1e-13)
        else:
            np.testing.assert_array_equal(item, right)


@pytest.mark.parametrize("text", cases(ON_DEVICE + EAGER, QUICK))
def test_on_the_device(text, device):
    assert_close(evaluate(text, inputs_of(text, tiops.to_tensor)), evaluate(text, inputs_of(text)), device)


@pytest.mark.parametrize("text", cases(ON_HOST, ON_HOST[:3]))
def test_what_tiops_lacks_runs_in_numpy(text):
    assert_close(evaluate(text, inputs_of(text, tiops.to_tensor)), evaluate(text, inputs_of(text)), None)


@pytest.mark.parametrize("text", cases(WRITES, ["np.copyto(x, y)", "np.negative.at(x, 1)", "np.exp(y, out=x)"]))
def test_a_write_reaches_the_tensor(text, device):
    arrays, tensors = inputs_of(text), inputs_of(text, tiops.to_tensor)
    evaluate(text, arrays), evaluate(text, tensors)
    assert any(not np.array_equal(array, ARRAYS[name], equal_nan=True) for name, array in arrays.items())
    assert_close(tensors, arrays, device)


def test_numpy_saves_a_tensor(tmp_path):
    """`tiops.save` is no namesake of this: it takes the path second."""
    x = tiops.to_tensor(ARRAYS["x"])
    np.save(tmp_path / "x", x), np.savez(tmp_path / "x", x, twice=x)
    assert_same(np.load(tmp_path / "x.npy"), ARRAYS["x"])
    with np.load(tmp_path / "x.npz") as archive:
        assert_same(archive["arr_0"], ARRAYS["x"]), assert_same(archive["twice"], ARRAYS["x"])


def weighed(results):
    """Return one real number that depends on every float among some results."""
    floats = [item for item in _trees.flatten(results)[0] if item.dtype.kind in "fc"]
    return sum((item.real * np.cos(np.arange(item.size)).reshape(item.shape)).sum() for item in floats)


@pytest.mark.cpu_only
@pytest.mark.parametrize("text", cases([text for text in ON_DEVICE if "x" in inputs_of(text)], QUICK[:2]))
def test_gradients_are_numpys_differences(text):
    tensors, step = inputs_of(text, tiops.to_tensor), 1e-6 * np.sin(np.arange(1.0, 13)).reshape(3, 4)
    tensors["x"].requires_grad = True
    ahead, behind = (weighed(evaluate(text, inputs_of(text) | {"x": ARRAYS["x"] + h})) for h in (step, -step))
    total, slope = weighed(evaluate(text, tensors)), 0.0
    if getattr(total, "requires_grad", False):
        total.backward()
        slope = (tensors["x"].grad.numpy() * step).sum()
    assert slope == pytest.approx((ahead - behind) / 2, rel=1e-5, abs=1e-12)


@pytest.mark.cpu_only
@pytest.mark.parametrize(
    ("text", "free"),
    [*(case(text, False, quick=False) for text in ON_DEVICE), *(case(text, True, quick=True) for text in FREE)],
)
def test_a_program_of_numpy_calls(text, free):
    arrays = inputs_of(text)
    tiops.enable_static()
    try:
        with tiops.static.program_guard(tiops.static.Program()):
            shapes = {name: (None, 4) if free and a.shape == (3, 4) else a.shape for name, a in arrays.items()}
            variables = {name: tiops.static.data(name, shapes[name], array.dtype) for name, array in arrays.items()}
            fetched = _trees.flatten(evaluate(text, variables))[0]
            found = tiops.static.Executor().run(feed=arrays, fetch_list=fetched)
    finally:
        tiops.disable_static()
    assert_close(found, evaluate(text, arrays), None)


@pytest.mark.cpu_only
@pytest.mark.parametrize("text", cases(ON_DEVICE, QUICK[:2]))
def test_jit(text):
    found = tiops.jit(lambda inputs: evaluate(text, inputs))(inputs_of(text, tiops.to_tensor))
    assert_close(found, evaluate(text, inputs_of(text)), "cpu")


def test_jit_with_a_traced_number_and_a_write(device):
    def function(x, scale):
        y = np.multiply(scale, np.exp(x))
        np.copyto(y, np.clip(x, -scale, scale), where=x > 0)
        return np.add(y, np.sqrt(scale), out=y)

    assert_close(tiops.jit(function)(tiops.to_tensor(ARRAYS["x"]), 0.5), function(ARRAYS["x"], 0.5), device)
    with pytest.raises(tiops.TraceError, match=r"np\.spacing: this call runs in NumPy"):
        tiops.jit(np.spacing)(tiops.ones(3))


@pytest.mark.cpu_only
def test_every_namesake_has_numpys_defaults_and_takes_its_required_arguments():
    """Arguments that have NumPy's default are not passed on, so tiops's default must mean the same."""
    alike = {("norm", "backward"), ("optimize", True), ("stable", True), ("prepend", None), ("append", None)}
    alike |= {("keepdims", False), ("axes", None), ("axis", 0)}  # NumPy has no default for the axis of expand_dims
    for module in np, np.linalg, np.fft:
        for function in (getattr(module, name) for name in module.__all__):
            target = functions.target_of(function) if type(function) is type(np.sum) else None
            if target and target.callee and not target.route.adapter:
                own = inspect.signature(target.callee)
                own.bind(
                    *[
                        0
                        for item in target.signature.parameters.values()
                        if item.default is item.empty and item.kind < item.VAR_POSITIONAL
                    ]
                )
                for name in set(own.parameters) & set(target.signature.parameters):
                    default = own.parameters[name].default
                    theirs = target.signature.parameters[name].default
                    assert theirs in (inspect.Parameter.empty, default) or (name, default) in alike, (target.name, name)


@pytest.mark.parametrize(
    ("text", "error", "message"),
    [
        ("np.add(x, y, dtype=int)", TypeError, "cannot cast float64 to int64"),
        ("np.add(x, y, out=i)", TypeError, "cannot cast float64 to int64"),
        ("np.add(i, 1.5, dtype=int)", TypeError, "cannot cast"),
        ("np.add(x, i, casting='no')", TypeError, "cannot cast"),
        ("np.add(x, y, out=v)", ValueError, "broadcast"),
        ("np.add(x, y, out=y, where=i)", TypeError, "bools"),
        ("np.sum(x, 0, out=y)", ValueError, "has shape"),
        ("np.max(x, where=m)", ValueError, "initial"),
        ("np.std(x, ddof=1, correction=1)", ValueError, "only one"),
        ("np.concatenate([x, y], dtype=int)", TypeError, "cannot cast"),
        ("np.copyto(i, x)", TypeError, "cannot cast"),
        ("np.copyto(np.broadcast_to(v, (3, 4)), x)", ValueError, "read-only"),
        ("np.negative.at(np.broadcast_to(v, (3, 4)), 0)", ValueError, "read-only"),
        ("np.take(x, k, mode='bounce')", ValueError, "mode"),
        ("np.ravel(x, 'Z')", ValueError, "order"),
        ("np.sort(x, order='name')", ValueError, "order"),
        ("x.astype(int, casting='safe')", TypeError, "cannot cast"),
        ("x.sum(colour=1)", TypeError, "colour"),
        ("np.gradient(v, [1, 2])", ValueError, "4 coordinates"),
        ("np.lib.stride_tricks.sliding_window_view(v, 5)", ValueError, "does not fit"),
    ],
)
def test_a_bad_argument_is_an_error_as_in_numpy_and_changes_nothing(text, error, message):
    with pytest.raises(error):
        evaluate(text, inputs_of(text))
    tensors = inputs_of(text, tiops.to_tensor)
    with pytest.raises(error, match=message):
        evaluate(text, tensors)
    for name, tensor in tensors.items():
        assert_same(tensor, ARRAYS[name])


def test_numpy_never_loses_a_gradient():
    x, array = tiops.to_tensor(ARRAYS["v"], requires_grad=True), np.zeros(4)
    for lose in np.spacing, np.emath.sqrt, lambda x: operator.iadd(array, x), lambda x: np.copyto(array, x):
        with pytest.raises(TypeError, match="gradient"):
            lose(x)
    with pytest.raises(TypeError, match="gradient"):
        np.spacing.at(x * 1, 0)
    assert not array.any()
    assert_same(*(np.apply_along_axis(np.argsort, 0, v) for v in (x, ARRAYS["v"])))  # integers have none to lose
    np.testing.assert_allclose(x.detach(), ARRAYS["v"])
    with tiops.no_grad():
        array += x
    assert type(array) is np.ndarray
    assert_same(array, ARRAYS["v"])


@pytest.mark.full
def test_out_and_where_keep_gradients_right():
    x = tiops.to_tensor(np.array([2.0, 0.0, -4.0]), requires_grad=True)
    y = x * 1
    assert np.multiply(y, y, out=y) is y
    np.divide(1, x, out=y, where=x != 0).sum().backward()
    assert_same(x.grad, np.array([-0.25, 0, -0.0625]))


@pytest.mark.parametrize("product", [np.multiply, pytest.param(np.dot, marks=pytest.mark.full)])
def test_the_tape_keeps_an_array_as_it_was(product):
    x, array = tiops.to_tensor(np.float64([2]), requires_grad=True), np.float64([1])
    y = product(array, x)
    array[0] = 5
    y.backward()
    assert x.grad.item() == 1


def test_a_write_that_numpy_makes_unasked_is_an_error():
    with pytest.raises(ValueError, match="read-only"):
        np.apply_along_axis(np.ndarray.sort, 0, tiops.to_tensor(ARRAYS["x"]))


def test_questions_about_a_tensor_read_no_values():
    x, before = tiops.to_tensor(ARRAYS["x"]), launches()
    assert np.shares_memory(x, x[1:])
    assert np.may_share_memory(x[:, ::2], x[:, 1::2])
    assert not np.shares_memory(x[:, ::2], x[:, 1::2])
    assert not np.may_share_memory(x, ARRAYS["x"])
    assert launches() == before
    assert x.T.strides == ARRAYS["x"].T.strides
    assert x.tobytes() == ARRAYS["x"].tobytes()

    def ask(x):
        assert (np.shape(x), np.ndim(x), np.size(x, 0), np.iscomplexobj(x)) == ((3,), 1, 3, False)
        assert np.result_type(x, np.int64) == np.float64
        assert not np.can_cast(x, int)
        return x

    tiops.jit(ask)(tiops.to_tensor([1.0, 2, 3]))


@pytest.mark.gpu_only
def test_a_result_is_on_its_tensors_device_whichever_is_the_default():
    for text in QUICK + ["np.clip(X, v, 5)", "np.searchsorted(K * 0.0, v)", "np.sum(X, where=m)"]:
        found = evaluate(text, inputs_of(text, lambda array: tiops.to_tensor(array, place="cpu")))
        assert_close(found, evaluate(text, inputs_of(text)), "cpu")


class Wrapper:
    def __array_ufunc__(self, *arguments, **options):
        return "wrapper"

    __array_function__ = __array_ufunc__


BINARY = listed("add; sub; mul; truediv; floordiv; mod; divmod; pow; matmul; and; or; xor; lshift; rshift")


def test_types_that_wrap_arrays_have_the_last_word():
    x = tiops.ones(2)
    assert np.add(x, Wrapper()) == np.exp(x, out=Wrapper()) == np.concatenate([x, Wrapper()]) == "wrapper"
    for other in Wrapper(), type("Refuser", (), {"__array_ufunc__": None})(), pd.Series([1.0, 2.0]):
        for name in [*BINARY, *(f"r{name}" for name in BINARY), "lt", "le", "gt", "ge", "eq", "ne"]:
            assert getattr(x, f"__{name}__")(other) is NotImplemented
    pd.testing.assert_series_equal(x + pd.Series([1.0, 2.0], ["a", "b"]), pd.Series([2.0, 3.0], ["a", "b"]))
    pd.testing.assert_series_equal(np.maximum(x, pd.Series([0.0, 2.0])), pd.Series([1.0, 2.0]))
    same = x
    x += pd.Series([1.0, 2.0])
    assert_same(same, np.float32([2, 3]))


@pytest.mark.full
def test_matplotlib_draws_the_same_picture():
    from matplotlib.figure import Figure

    def picture(make):
        x, v, figure, file = make(ARRAYS["x"]), make(ARRAYS["v"]), Figure((4, 3)), io.BytesIO()
        axes = figure.subplots(3, 3).ravel()
        axes[0].plot(v, x.T), axes[1].scatter(v, x[0], c=x[1]), axes[2].imshow(x), axes[3].hist(v), axes[4].contourf(x)
        (
            axes[5].bar(v, x[0]),
            axes[6].fill_between(v, x[0], x[1]),
            axes[7].errorbar(v, x[0], abs(v)),
            axes[8].pcolormesh(x),
        )
        figure.savefig(file, format="raw")
        return file.getvalue()

    assert picture(tiops.to_tensor) == picture(np.copy)
