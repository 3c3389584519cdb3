"""Rolls, pads, joins, gathers and slices of computed values, inside the kernels that use them."""

import numpy as np
import pytest
from helpers import assert_fuses_exactly, assert_same, assert_same_trees, case, launches_of

import tiops
from tiops import jit, to_tensor


def numbers(*shape, dtype="float32"):
    return np.random.default_rng(0).integers(-9, 10, shape).astype(dtype)


def kernels(capsys, function, *arguments):
    """Return the ops of each group."""
    jit(function).explain(*arguments)
    return capsys.readouterr().out.split("\ngroup ")[1:]


def periodic(xp, u):
    return u + 0.25 * (xp.roll(u, 1, 0) + xp.roll(u, -1, 0) + xp.roll(u, 1, 1) + xp.roll(u, -1, 1) - 4 * u)


def bordered(mode, **options):
    def step(xp, u):
        p = xp.pad(u, 1, mode, **options)
        return p[2:, 1:-1] + p[:-2, 1:-1] + p[1:-1, 2:] + p[1:-1, :-2] - 4 * u

    return step


def burgers(xp, u):
    flux = 0.5 * u * u
    return u - (xp.roll(flux, -1, 1) - xp.roll(flux, 1, 1))


def sliced_product(xp, u):
    doubled = u * 2
    return doubled[1:] + doubled[:-1] + (u + 1).T[:, :0:-1].T


@pytest.mark.parametrize(
    "step",
    [
        case(periodic, quick=True),
        case(bordered("constant"), quick=True),
        *(case(bordered(mode), quick=mode == "edge") for mode in ("edge", "wrap", "reflect", "symmetric")),
        case(burgers, quick=True),
        case(sliced_product, quick=True),
        case(lambda xp, u: xp.roll(xp.roll(u, 1, 0), -2, 1) - xp.roll(u, (3, 1), (0, 1))[::-1], quick=False),
        case(lambda xp, u: xp.concatenate([u[-1:], u, u[:1]])[::2] * u[0], quick=False),
        case(lambda xp, u: xp.stack([u, u[::-1]], 1) * xp.roll(u[0], 2), quick=False),
    ],
)
def test_a_step_is_one_kernel(step, capsys):
    u, function = numbers(6, 37), lambda u: step(tiops, u)
    assert_same(jit(function)(to_tensor(u)), step(np, u))
    assert len(kernels(capsys, function, to_tensor(u))) == 1
    if tiops.get_device() != "cpu":
        assert launches_of(jit(function), to_tensor(u)) == 1


@pytest.mark.gpu_only
@pytest.mark.parametrize(
    "step",
    [
        case(lambda xp, u: xp.concatenate([u[:1], u[2:] + u[:-2], u[-1:]]), quick=True),
        case(lambda xp, u: xp.pad(u[2:] + u[:-2], ((1, 1), (0, 0)), constant_values=3), quick=False),
        case(lambda xp, u: xp.stack([periodic(xp, u[:3]), u[3:] * 2]), quick=False),
        case(lambda xp, u: bordered("constant", constant_values=((1, 2), (3, 4)))(xp, u * u), quick=False),
    ],
)
def test_a_gpu_computes_the_parts_of_a_join_in_one_launch(step):
    u, function = numbers(6, 37), jit(lambda u: step(tiops, u))
    assert_same(function(to_tensor(u)), step(np, u))
    assert launches_of(function, to_tensor(u)) == 1


def test_costly_parts_are_written_straight_into_a_join():
    def function(u):
        return tiops.stack([tiops.exp(tiops.exp(u)), tiops.exp(tiops.exp(u[::-1]))], 1)

    u = to_tensor(numbers(40) / 9)
    assert_fuses_exactly(function, u)
    assert launches_of(jit(function), u) == 2


def test_a_costly_value_is_computed_once(capsys):
    def function(u):
        value = tiops.exp(tiops.exp(u))
        return value[1:] + value[:-1]

    assert "".join(kernels(capsys, function, to_tensor(numbers(40)))).count("exp, exp") == 1
    assert len(kernels(capsys, function, to_tensor(numbers(40)))) == 2


def test_rolls_of_a_tensor_that_is_updated_take_one_temporary(capsys):
    def steps(xp, u):
        before = xp.roll(u, 2, 0)
        u += xp.roll(u, 1, 0) + xp.roll(u, -1, 1)
        u[1:] = xp.concatenate([u, before])[: len(u) - 1]
        return before + u

    expected, u = numbers(6, 37), to_tensor(numbers(6, 37))
    assert_same_trees((jit(lambda u: steps(tiops, u))(u), u), (steps(np, expected), expected))
    assert len(kernels(capsys, lambda u: u.__iadd__(periodic(tiops, u)), u)) == 2


def test_a_gather_joins_its_user_and_keeps_its_errors():
    function = jit(lambda x, at: x[at] * 2 + x[0])
    x, at = numbers(9), np.array([3, -1, 0, 8, 3])
    assert_same(function(to_tensor(x), to_tensor(at)), x[at] * 2 + x[0])
    with pytest.raises(IndexError, match="index: an index is out of range"):
        function(to_tensor(x), to_tensor(at + 1)).numpy()
    assert launches_of(jit(lambda x, at: x[at] * 2), to_tensor(x), to_tensor(at)) == 1


@pytest.mark.full
def test_a_bad_index_leaves_the_target_of_an_update_as_it_was():
    x = to_tensor(numbers(5))
    with pytest.raises(IndexError):
        jit(lambda x, at: x.__iadd__(tiops.roll(x, 1)[at]))(x, to_tensor([0, 1, 2, 3, 5])).numpy()
    assert_same(x, numbers(5))


@pytest.mark.full
@pytest.mark.parametrize(
    "function",
    [
        lambda u: tiops.roll(u, 1, 0) + tiops.rand(u.shape) + tiops.arange(u.size).reshape(u.shape),
        lambda u: (periodic(tiops, u).sum(1), tiops.roll(u, 5).max()),
        lambda u: tiops.lib.stride_tricks.sliding_window_view(tiops.pad(u, 2, "wrap"), 3, 1) * 2,
        lambda u: tiops.pad(u, ((0, 20), (1, 0)), "reflect") - 1,
        lambda u: tiops.concat([tiops.roll(u * 2, 1, 0).reshape(-1), u[0] * 2]) + 1,
        lambda u: tiops.diagonal(tiops.roll(u, (1, 2), (0, 1))) * 3,
        lambda u: tiops.roll(u * 1j + u, 1, 1).imag[::-2] + 1,
        lambda u: tiops.grad(lambda u: (bordered("edge")(tiops, u) * periodic(tiops, u)).sum())(u),
        lambda u: u.T[[3, 1, 3], ::-1] + tiops.roll(u, 1, 0)[:, [0, 2, 0]].T,
    ],
)
def test_eagers_bits(function):
    assert_fuses_exactly(function, to_tensor(numbers(6, 37)))


@pytest.mark.full
def test_a_join_keeps_subnormals_and_signed_zeros():
    x = np.array([1e-44, -0.0, np.nan, 1], np.float32)
    assert (
        jit(lambda x: tiops.concat([x, tiops.roll(x, 1)]))(to_tensor(x)).tobytes()
        == x.tobytes() + np.roll(x, 1).tobytes()
    )


def test_a_long_chain_of_maps_compiles():
    def chain(xp, u):
        for _ in range(400):
            u = xp.roll(u, 3)[::-1]
        return u

    assert_same(jit(lambda u: chain(tiops, u))(to_tensor(numbers(101))), chain(np, numbers(101)))
