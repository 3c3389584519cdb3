"""`real` and `imag` are views, and a complex value is never stored as a real one. NumPy is the reference."""

import numpy as np
import pytest
from helpers import assert_same, case, launches_of

import tiops
from tiops import static

Z = np.arange(1, 13).reshape(3, 4) * (1 + 0.5j) - 4j
WRITES = [
    "z.imag[:] = 0",
    "z.real = z.imag",
    "z.imag = [1, 2, 3, 4]",
    "z.real += 1",
    "z.imag *= z.real",
    "z.T[::-1].imag[1:, 0] = z.real[0, :3]",
    "z.real[[2, 0], [1, 1]] = z.imag[0, :2]",
    "z.imag[z.real > 6] = -1",
    "z[1, 2, ...].imag = 7",
    "z.imag.reshape(-1)[::5] = 2",
    "np.negative(z.real, out=z.imag)",
    "np.imag(z)[0] = np.real(z)[1]",
    "part = z.imag; z *= 2j; z.real[0] = part[1]",
    "x = z.imag; x.real = x.conj()[::-1]; x.conj()[0] = 3",
]


def program(line):
    def run(given):
        exec(line, {"np": np}, {"z": (z := given.copy())})
        return z

    return run


def in_static_mode(function, array, shape):
    with static.program_guard(main := static.Program()):
        out = function(static.data("z", shape, array.dtype))
    return static.Executor().run(main, feed={"z": array}, fetch_list=[out])[0]


WAYS = {
    "eager": lambda f, z: f(tiops.asarray(z)),
    "jit": lambda f, z: tiops.jit(f)(z),
    "static": lambda f, z: in_static_mode(f, z, z.shape),
    "free size": lambda f, z: in_static_mode(f, z, [-1, 4]),
}


@pytest.mark.full_on_gpu
@pytest.mark.parametrize("dtype", [case("complex64", quick=True), case("complex128", quick=False)])
@pytest.mark.parametrize("way", [case(way, quick=way != "static") for way in WAYS])
@pytest.mark.parametrize("line", WRITES)
def test_a_write_through_a_part_lands(line, way, dtype):
    z = Z.astype(dtype)
    assert_same(WAYS[way](program(line), z), program(line)(z))


@pytest.mark.parametrize("way", [case("eager", quick=True), case("jit", quick=False)])
@pytest.mark.parametrize("line", WRITES)
def test_a_write_through_a_part_has_the_gradient_of_numpys_differences(line, way):
    weights = (Z[::-1] * 0.25j).astype("complex64")

    def loss(z):
        return (program(line)(z) * weights).real.sum()

    expected = np.zeros_like(Z)
    for at in np.ndindex(Z.shape):
        for direction in 1, 1j:
            step = np.zeros_like(Z)
            step[at] = direction / 4096
            if ">" not in line or Z[at].real != 6:
                expected[at] += direction * (loss(Z + step) - loss(Z - step)) * 2048
            else:
                expected[at] = np.nan  # on the mask's edge
    z = tiops.to_tensor(Z.astype("complex64"), stop_gradient=False)
    (tiops.jit(loss) if way == "jit" else loss)(z).backward()
    known = ~np.isnan(expected)
    np.testing.assert_allclose(z.grad.numpy()[known], expected[known], rtol=1e-5, atol=1e-5)


def test_a_write_through_a_part_is_seen_by_the_tape():
    z = tiops.to_tensor(Z.astype("complex64"), stop_gradient=False)
    with pytest.raises(tiops.GradientError, match="view of a leaf"):
        z.imag = 0
    w = z.copy()
    loss = (w * w).real.sum()
    w.imag[0] = 0
    with pytest.raises(tiops.GradientError, match="changed in place"):
        loss.backward()


@pytest.mark.parametrize("key", [np.s_[0, 0, ...], np.s_[:1, :1], np.s_[:0], np.s_[::-1, 1::2]])
def test_the_parts_of_any_layout_under_jit(key):
    def parts(z):
        z, wide = z[key], np.broadcast_to(z[0, 1, ...], (2, 3))
        spread = np.broadcast_to(z.real, (2, *z.shape))
        return [z.real, z.imag, spread.sum(0), wide.real + 1, (z * z).imag[None] * 2, z.sum().real[None] * z.imag]

    z = Z.astype("complex64")
    for actual, expected in zip(tiops.jit(parts)(z), parts(z), strict=True):
        assert_same(actual, expected)


def test_parts_launch_nothing_and_end_no_fused_group():
    z = tiops.asarray(Z.astype("complex64"))
    assert z.imag.strides == (32, 8)
    assert launches_of(lambda: (z.real, z.imag)) == 0
    assert launches_of(tiops.jit(lambda z: (w := z * z).real * 2 + w.imag), z) == 1


def test_parts_in_a_vectorized_function():
    z = Z.astype("complex64")
    assert_same(tiops.vectorize(lambda v: v.real - v.imag + v.real.imag)(z), z.real - z.imag)


@pytest.mark.parametrize("wrap", [lambda f: f, tiops.jit])
@pytest.mark.parametrize(
    ("line", "error"),
    [
        ("z.real.imag[:] = 1", ValueError),
        ("z.real.imag = 1", TypeError),
        ("z[0, 0].imag = 1", AttributeError),
        ("z[0, 0].real += 1", AttributeError),
        ("np.broadcast_to(z, (2, 3, 4)).real[0] = 1", ValueError),
    ],
)
def test_a_write_that_cannot_land_raises_as_in_numpy(line, error, wrap):
    with pytest.raises(error):
        program(line)(Z)
    with pytest.raises(error):
        wrap(program(line))(tiops.asarray(Z.astype("complex64")))


@pytest.mark.parametrize(
    "view",
    [
        "np.trim_zeros(z[0])",
        "np.trim_zeros(z[0], 'B')",
        "np.real_if_close(z[1])",
        "np.real_if_close(z[2])",
        "np.ascontiguousarray(z[1], like=z)",
        "np.asfortranarray(z.T, like=z)",
        "z[None].astype(z.dtype, order='C', copy=False)",
    ],
)
def test_numpys_other_views_write_through(view):
    z = Z.astype("complex64")
    z[0, [0, 3]], z.imag[1] = 0, 1e-9
    write = program(f"{view}[...] = 5")
    assert_same(write(tiops.asarray(z)), write(z))


def test_a_view_that_numpy_makes_on_the_host_refuses_writes():
    with pytest.raises(ValueError, match="read-only"):
        np.atleast_1d(tiops.asarray([1, 2]), "text")[0][0] = 5


@pytest.mark.parametrize(
    "line",
    [
        "x[:] = v",
        "x[[0, 1]] = v",
        "x[x > 0] = v",
        "x.fill(v)",
        "x.real = v",
        "x += v",
        "tiops.put_along_axis(x, [0, 1], v, 0)",
        "np.copyto(x, v)",
        "np.put(x, [0], v)",
        "np.putmask(x, x > 0, v)",
        "np.place(x, x > 0, v)",
        "np.fill_diagonal(x[None], v)",
        "np.add(x, v, out=x)",
        "np.add.at(x, [0, 1], v)",
        "np.multiply.at(x, [0, 1], v)",
        "tiops.full_like(x, v)",
        "tiops.pad(x, 1, constant_values=v)",
        "tiops.pad(x, 1, 'linear_ramp', end_values=v)",
        "tiops.jit(lambda x, v: x.copy().fill(v))(x, v)",
        "tiops.to_tensor([1.0, 2.0], stop_gradient=False).copy().backward(tiops.ones(2) * v)",
    ],
)
@pytest.mark.parametrize("dtype", ["float32", "int32"])
def test_a_complex_value_is_never_stored_as_a_real_one(line, dtype):
    pair = np.complex64([1j, 2])
    for value in 1j, pair[0], pair[0, ...], pair, [*pair], tiops.asarray(pair), tiops.asarray(pair[0]):
        x = tiops.ones(2, dtype)
        with pytest.raises(TypeError):
            exec(line, {**globals(), "x": x, "v": value})
        assert x.tolist() == [1, 1]


def test_an_unsafe_cast_that_is_asked_for_keeps_the_real_part():
    x, z = tiops.zeros(2), tiops.asarray(np.complex64([1 + 1j, 2]))
    np.copyto(x, z, casting="unsafe")
    assert np.add(x, z, out=x, casting="unsafe").tolist() == [2, 4]
