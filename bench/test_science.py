"""Times special functions, distributions, NumPy's numerical routines and small solves, for one library."""

from importlib import import_module

import numpy as np
import scipy.special
from science import DISTRIBUTIONS, SPECIAL
from tables import rows_of

_MODULES = {"numpy": "numpy", "jax": "jax.numpy", "torch": "torch", "tiops": "tiops"}
_BATCH, _WIDTH = 10_000, 8


def drawn(rng, argument, size, dtype):
    if not isinstance(argument, tuple):
        return argument
    low, high = argument
    real = rng.uniform(low, high.real, size).astype(dtype)
    return real + 1j * rng.uniform(0, high.imag, size).astype(dtype) if high.imag else real


def put(peer, arguments):
    return [peer.put(item) if isinstance(item, np.ndarray) else item for item in arguments]


def first(result):
    return result[0] if isinstance(result, tuple) else result


def check(result, right, dtype):
    """A wrong result is not timed. The test suite has the bounds."""
    tolerance = np.finfo(dtype).eps * 1e4
    assert np.mean(np.isclose(result, right, rtol=tolerance, atol=tolerance * np.median(np.abs(right)))) > 0.999


@rows_of("special-float64", "special-float32")
def test_special(timer, peer, library, table, row, size):
    rng, dtype = np.random.default_rng(0), table.partition("-")[2]
    arguments = [drawn(rng, argument, size, dtype) for argument in SPECIAL[row]]
    module = import_module("tiops.special") if library == "tiops" else scipy.special
    work, inputs = peer.finished(getattr(module, row)), put(peer, arguments)

    few = [item[:1000] if isinstance(item, np.ndarray) else item for item in arguments]
    check(peer.get(first(work(*inputs)))[:1000], first(getattr(scipy.special, row)(*few)), dtype)
    timer.note(size=size)
    timer.time(work, inputs)


@rows_of("distributions")
def test_distribution(timer, peer, library, table, row, size):
    arguments, reference = DISTRIBUTIONS[row], getattr(np.random.default_rng(1), row)
    count = size // np.size(reference(*arguments))
    draw = getattr(import_module(f"{library}.random").default_rng(0), row)
    work = peer.finished(lambda: draw(*arguments, size=count))

    result, right = peer.get(work()), reference(*arguments, size=count)
    assert (result.shape, result.dtype) == (right.shape, right.dtype)
    assert abs(np.mean(result <= np.median(right)) - np.mean(right <= np.median(right))) < 5 / count**0.5
    timer.note(size=size)
    timer.time(work, ())


@rows_of("routines-float64", "routines-float32")
def test_routine(timer, peer, library, table, row, size):
    rng, dtype, (name, *taps) = np.random.default_rng(0), table.partition("-")[2], row.split("-")
    x, knots = rng.random(size, dtype), np.sort(rng.random(1000, dtype))
    if name == "convolve":
        arguments = [x, rng.random(int(taps[0]), dtype)]
    else:
        arguments = {
            "interp": [x, knots, np.sin(9 * knots)],
            "histogram": [x, 100],
            "digitize": [x, knots[::10].copy()],
        }[name]
    work, inputs = peer.finished(getattr(import_module(library), name)), put(peer, arguments)

    check(peer.get(first(work(*inputs))), first(getattr(np, name)(*arguments)), dtype)
    timer.note(size=size)
    timer.time(work, inputs)


@rows_of("solves")
def test_solves(timer, peer, library, table, row, size):
    rng = np.random.default_rng(0)
    arrays = rng.standard_normal((_BATCH, _WIDTH, _WIDTH), row), rng.standard_normal((_BATCH, _WIDTH, 1), row)
    work, inputs = peer.single(import_module(_MODULES[library]).linalg.solve), put(peer, arrays)

    check(peer.get(work(*inputs)), np.linalg.solve(*arrays), row)
    timer.note(size=_BATCH)
    timer.time(work, inputs)
