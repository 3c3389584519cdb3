"""xarray on tensors. Each expression is evaluated on NumPy's arrays, which is the reference, and then on tensors."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from helpers import case

import tiops

_rng = np.random.default_rng(1)
COORDS = {"x": [10, 20, 30], "y": [0.0, 1.0, 2.5, 3.0], "kind": ("y", ["u", "v", "u", "v"])}
ARRAYS = {
    "a": xr.DataArray(_rng.normal(size=(3, 4)), COORDS, ("x", "y")),
    "n": xr.DataArray(np.array([[1, np.nan, 3, 2.5], [np.nan, 5, -1, 0.5], [2, 4, np.nan, 7]]), COORDS, ("x", "y")),
    "i": xr.DataArray(_rng.integers(-9, 9, (3, 4)), COORDS, ("x", "y")),
    "w": xr.DataArray(_rng.uniform(1, 2, 4), {"y": COORDS["y"]}, "y"),
    "b": xr.DataArray(_rng.normal(size=(2, 3)), {"z": [0, 1], "x": [20, 30, 40]}, ("z", "x")),
    "t": xr.DataArray(_rng.normal(size=6), {"time": pd.date_range("2020-01-29", periods=6)}, "time"),
}


def assigned(array, key, values):
    array = array.copy()
    array[key] = values
    return array


NAMES = {"np": np, "xr": xr, "assigned": assigned, "A": ARRAYS["a"], "points": xr.DataArray([0, 2], dims="p")}
QUICK = [
    "n.fillna(0.1) * xr.cov(a, w, 'y')",
    "np.exp(a) * w",
    "n.mean('x')",
    "a.isel(x=points, y=points)",
    "a.sortby('kind')",
    "a.rolling(y=2).sum()",
]
REDUCTIONS = "sum prod mean std var max min median cumsum cumprod argmax argmin".split()  # noqa: SIM905
OTHERS = """
    a + b; a - A; A / a; 2**-a; a > w; (a > 0) & (w < 1.5); a // 2; abs(a).round(2); a.clip(-0.5, w)
    a * w.data; w.data * a; a.rolling(y=3).median()
    np.maximum(a, w); np.hypot(w.data, a); xr.ufuncs.sin(a); a.astype('float32'); (a + 1j * w).conj().imag; i % 3; a.T
    xr.align(a, b, join='outer')[1]; xr.broadcast(w, b)[0]; a.reindex(x=[30, 5]); a.reindex_like(b); a.combine_first(b)
    a.isel(x=0, y=1); a.isel(x=[2, 0], y=[1, 1, 3]); a.isel(y=points); a.sel(y=[0.9, 2.4], method='nearest'); a.loc[20:]
    a.isel(y=w > 1.5); a.drop_sel(x=20); a.sortby(w); a.head(y=2); a[::-1]
    assigned(a, 0, w); assigned(a, {'y': [1, 3]}, 0.1); assigned(a, (slice(1), 2), A[:1, 0]); a.copy().__iadd__(w)
    assigned(a, {'x': [0, 2], 'y': [1, 3]}, 0); assigned(a, {'x': points, 'y': points}, 7); a.sel(x=20, y=slice(1, 3))
    a.sel(x=points * 10 + 10, y=points, method='nearest'); a.isel(y=a.argmax('y')); a.isel(x=points, y=[1, 0])
    a.sum(); n.std(ddof=1); n.sum('x', min_count=3); n.prod(min_count=1); n.count('y'); (a > 0).all('x'); (a > 0).any()
    i.sum('x'); i.max(); a.mean('y', keepdims=True); a.reduce(np.ptp, 'x'); a.cumsum()
    a.where(a > 0); a.where(w > 1.5, -a); a.where(A > 0, 2); a.where(a.x > 10, drop=True); xr.where(a > 0, a, w)
    n.fillna(0); n.fillna(w); n.fillna(np.float64(0.1)); n.isnull(); n.notnull(); n.dropna('y'); i.isin([1, 2, 3])
    xr.concat([a, n], 'x'); xr.concat([a, A], 'new'); xr.concat([a, b[0]], 'new', join='outer', coords='minimal')
    a.stack(s=('x', 'y')); a.stack(s=('x', 'y')).unstack(); a.stack(s=('x', 'y'))[1:].unstack(); a.expand_dims(k=2)
    a[:1].squeeze(); xr.zeros_like(a); xr.full_like(a, 0.1); xr.ones_like(i, dtype=bool); a.copy(deep=True)
    a.groupby('kind').mean(); n.groupby('kind').sum(); a.groupby('kind') - a.groupby('kind').max()
    a.groupby('kind').map(lambda part: part / part.std()); n.groupby('kind').first(); a.groupby('kind').quantile(0.3)
    a.groupby_bins('y', [-1, 2, 4]).mean(); t.groupby('time.month').mean(); t.resample(time='2D').mean()
    n.rolling(y=3, center=True, min_periods=1).mean(); a.rolling(x=2, y=2).max(); a.rolling(y=3).std()
    a.rolling(y=2).construct('window', stride=2); n.rolling(x=2).count(); a.cumulative('y').sum()
    a.drop_vars('kind').coarsen(y=2).mean(); n.coarsen(x=2, boundary='pad').sum(); a.coarsen(x=2, boundary='trim').max()
    n.weighted(w).mean('y'); a.weighted(w).sum(); a.weighted(w).std('y'); xr.dot(a, w); a @ a; xr.dot(a, b, w, dim='x')
    xr.cov(a, w, 'y', ddof=2); xr.corr(a, w * a, 'y'); xr.cross(a, a * a, dim='x')
    xr.polyval(a, w.rename(y='degree').assign_coords(degree=range(4)))
    a.shift(y=1); a.shift(x=-1, fill_value=0.1); a.roll(y=1); a.pad(x=1); a.pad(y=(1, 2), mode='edge')
    a.pad(y=1, mode='mean'); a.pad(y=2, mode='linear_ramp', end_values=1); a.pad(x=1, constant_values=0.1)
    a.where(a > 0, 0.1); xr.where(a > 0, 0.1, a); a.where(a > 0, 0.1j); a.clip(-0.1, 0.7)
    a.reindex(x=[5], fill_value=0.1); a * [0.1, 0.2, 0.3, 0.4]; (a * 0 + 0.1).isin([0.1]); xr.cov(n, a); xr.corr(n, a)
    xr.cov(a, a, 'y', weights=w); a.weighted(abs(i) + 1).mean('y'); a.weighted(abs(i) + 1).var('y'); a * (i / 7)
    a * np.sqrt(abs(i)); n.count('y') / 7; b.stack(s=('z', 'x'))[1:].unstack(fill_value=0.1)
    xr.align(a, b, join='outer', fill_value=0.1)[1]; a * i.where(i > 0)
    a.rolling(y=2).construct('window', fill_value=0.1); a.differentiate('x'); a.integrate('x')
    a.cumulative_integrate('x'); a.rolling(y=3, min_periods=1).var()
    xr.cov(a, i, 'y'); xr.corr(a, i, 'y')
    a.diff('y'); a.diff('x', 2); a.differentiate('y'); a.integrate('y'); a.cumulative_integrate('y')
    a.quantile([0.1, 0.5], 'y'); n.quantile(0.3); a.quantile(0.5, 'x', method='lower', skipna=False)
    xr.apply_ufunc(np.hypot, a, w); xr.apply_ufunc(np.linalg.norm, a, input_core_dims=[['y']], kwargs={'axis': -1})
    xr.Dataset({'a': a, 'w': w}).mean('y')['a']; xr.Dataset({'a': a, 'n': n}).to_dataarray(); a.to_dataset('x')[20]
    xr.merge([a.rename('a'), n.rename('a').where(a > 9)], compat='no_conflicts')['a']; a.argsort()
"""
EXPRESSIONS = [
    *QUICK,
    *(f"n.{name}('y', skipna={skip})" for name in REDUCTIONS for skip in (True, False)),
    *(text.strip() for line in OTHERS.strip().splitlines() for text in line.split(";")),
]


def evaluate(text, make, **data):
    names = set(compile(text, "", "eval").co_names) & set(ARRAYS)
    inputs = {name: ARRAYS[name].copy(data=data[name] if name in data else make(ARRAYS[name].data)) for name in names}
    return eval(text, NAMES | inputs)


def check(text, device):
    found, expected = evaluate(text, tiops.to_tensor), evaluate(text, np.copy)
    assert isinstance(found.data, tiops.Tensor)
    assert (str(found.data.device), found.dtype) == (device, expected.dtype)
    xr.testing.assert_allclose(found.as_numpy(), expected, rtol=1e-11, atol=1e-13)


@pytest.mark.parametrize("text", [case(text, quick=text in QUICK) for text in EXPRESSIONS])
def test_results_are_numpys_and_stay_on_the_device(text, device):
    check(text, device)


# What is tested here is that xarray never leaves the tape.
@pytest.mark.cpu_only
@pytest.mark.parametrize("text", [case(text, quick=text in QUICK) for text in EXPRESSIONS])
def test_gradients_are_numpys_differences(text):
    step = 1e-6 * np.sin(np.arange(1.0, 13)).reshape(3, 4)
    moved = [evaluate(text, np.copy, **{name: ARRAYS[name].data + h for name in "an"}).data for h in (step, -step)]
    change = (moved[0] * 1.0 - moved[1]) / 2
    weights = np.cos(np.arange(change.size)).reshape(change.shape)
    leaves = {name: tiops.to_tensor(ARRAYS[name].data, requires_grad=True) for name in "an"}
    if text.endswith(".first()"):  # pandas looks for the NaNs
        with pytest.raises(tiops.GradientError):
            evaluate(text, tiops.to_tensor, **leaves)
        return
    found = evaluate(text, tiops.to_tensor, **leaves).data
    if found.requires_grad:
        found.backward(np.where(np.isnan(change), 0, weights).astype(found.dtype))
    if text in ("xr.cov(n, a)", "xr.corr(n, a)"):  # they multiply NaNs, and skip them only then
        assert np.isnan(leaves["a"].grad.numpy()[~np.isnan(ARRAYS["n"].data)]).all()
        return
    slope = sum(np.nansum(leaf.grad.numpy() * step) for leaf in leaves.values() if leaf.grad is not None)
    assert slope == pytest.approx(np.nansum(change * weights), rel=1e-5 if found.itemsize == 8 else 0.2, abs=1e-12)


def test_a_tensor_defers_to_a_data_array(device):
    x = tiops.to_tensor(ARRAYS["w"].data, requires_grad=True)
    product = x * xr.DataArray(x, dims="y")
    assert isinstance(product, xr.DataArray)
    total = tiops.zeros(4, "float64")
    total += product
    total.backward(np.ones(4))
    np.testing.assert_array_equal(x.grad.numpy(), 2 * ARRAYS["w"].data)


def test_printing_and_converting():
    a = evaluate("a", tiops.to_tensor)
    assert repr(a.data) in repr(a)
    assert "float64" in repr(a.to_dataset(name="a"))
    assert "Tensor" in a._repr_html_()
    pd.testing.assert_frame_equal(a.to_pandas(), ARRAYS["a"].to_pandas())
    np.testing.assert_array_equal(a.values, ARRAYS["a"].data)
    assert isinstance(a.data, tiops.Tensor)


@pytest.mark.cpu_only
@pytest.mark.parametrize("copied", [lambda a: xr.align(a, a)[0], lambda a: a.copy(), lambda a: a.sortby("x")])
def test_xarrays_deep_copies_stay_on_the_tape(copied):
    x = tiops.to_tensor([1.0, 2.0], requires_grad=True)
    copied(xr.DataArray(x, {"x": [0, 1]})).data.sum().backward()
    assert x.grad.tolist() == [1, 1]


@pytest.mark.full
def test_jit(device):
    def anomaly(data):
        array = ARRAYS["n"].copy(data=data, deep=False)
        return (array - array.mean("x")).rolling(y=2, min_periods=1).sum().data

    found = tiops.jit(anomaly)(tiops.to_tensor(ARRAYS["n"].data))
    np.testing.assert_allclose(found.numpy(), anomaly(ARRAYS["n"].data), rtol=1e-12)


@pytest.mark.cpu_only
def test_jit_follows_a_value_through_xarray():
    scale, x = xr.DataArray([1.0, 2.0], dims="x"), tiops.ones(2, dtype="float64")
    scaled = tiops.jit(lambda data: (xr.DataArray(data, dims="x") * scale).data)
    assert scaled(x).tolist() == [1, 2]
    scale[0] = 5
    assert scaled(x).tolist() == [5, 2]


def fault(text, reason):
    return pytest.param(text, marks=[pytest.mark.full, pytest.mark.xfail(reason=reason, strict=True)])


@pytest.mark.parametrize(
    "text",
    [
        fault("a.isel(y=w.argmax('y'))", "xarray takes a 0-d index for an integer only if it is NumPy's"),
    ],
)
def test_what_xarray_gets_wrong_for_every_array_api_library(text, device):
    check(text, device)
