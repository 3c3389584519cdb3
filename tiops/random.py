"""Random numbers. Each function draws from the default generator, or from the one that it is given as `generator`."""

from collections.abc import Callable, Mapping
from functools import partial, update_wrapper
from typing import Any, Generic, ParamSpec

from tiops._dispatch import stream
from tiops._dispatch.interpreters import overridable
from tiops._ops.random.choosing import choice, multinomial, permutation
from tiops._ops.random.distributions import normal, uniform
from tiops._ops.random.sampling import bernoulli, rand, randint, randn, seed
from tiops._tensor.tensor import Tensor

__all__ = [
    "Generator",
    "bernoulli",
    "choice",
    "get_state",
    "multinomial",
    "normal",
    "permutation",
    "rand",
    "randint",
    "randn",
    "seed",
    "set_state",
    "uniform",
]

_P = ParamSpec("_P")


class _Method(Generic[_P]):
    """A function of this module as a method, which passes its object as `generator`."""

    def __init__(self, function: Callable[_P, Tensor]) -> None:
        self._function: Callable[..., Tensor] = overridable(function)

    def __get__(self, instance: object, owner: type | None = None) -> Callable[_P, Tensor]:
        return update_wrapper(partial(self._function, generator=instance), self._function)


class Generator(stream.Stream):
    """A stream of random numbers of its own, for any device. Its methods are the functions of `tiops.random`.

    `Generator(n)` draws what those do after `seed(n)`; without a seed it takes one from the operating system. It can
    be copied, pickled and shared between threads.
    """

    bernoulli = _Method(bernoulli)
    choice = _Method(choice)
    multinomial = _Method(multinomial)
    normal = _Method(normal)
    permutation = _Method(permutation)
    rand = _Method(rand)
    randint = _Method(randint)
    randn = _Method(randn)
    uniform = _Method(uniform)


def get_state() -> dict[str, Any]:
    """Return the default generator's state, as a dict that goes through JSON."""
    return stream.default.get_state()


def set_state(state: Mapping[str, Any]) -> None:
    """Make the default generator go on from a state that it, or a Generator, gave."""
    stream.default.set_state(state)
