"""Random numbers. Each function draws from the default generator, or from the one that it is given as `generator`.

`default_rng` gives a generator that has all of NumPy's methods.
"""

from collections.abc import Callable, Mapping
from functools import partial, update_wrapper
from types import FunctionType
from typing import Any, Generic, ParamSpec

from tiops._composite.random.continuous import Continuous
from tiops._composite.random.discrete import Discrete
from tiops._composite.random.multivariate import Multivariate
from tiops._composite.random.sequences import Sequences
from tiops._dispatch import stream
from tiops._dispatch.interpreters import overridable
from tiops._dispatch.stream import BitGenerator
from tiops._ops.random.choosing import choice, multinomial, permutation
from tiops._ops.random.distributions import normal, uniform
from tiops._ops.random.sampling import bernoulli, rand, randint, randn, seed
from tiops._tensor.tensor import Tensor

__all__ = [
    "BitGenerator",
    "Generator",
    "NumPyGenerator",
    "bernoulli",
    "choice",
    "default_rng",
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


class NumPyGenerator(Continuous, Discrete, Multivariate, Sequences):
    """Has the methods, signatures and dtypes of `numpy.random.Generator`, and draws tensors. See `default_rng`."""

    def __init__(self, bit_generator: BitGenerator) -> None:
        if not isinstance(bit_generator, BitGenerator):
            raise TypeError(f"NumPyGenerator: needs a BitGenerator, got {bit_generator!r}; default_rng takes any seed")
        self._stream = bit_generator

    @property
    def bit_generator(self) -> BitGenerator:
        """The stream behind the draws. Its `state` can be read and set."""
        return self._stream

    def spawn(self, n_children: int) -> list["NumPyGenerator"]:
        """Return independent generators, such as one for each worker. This one's own draws are not affected."""
        return [*map(type(self), self._stream.spawn(n_children))]

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._stream,)

    def __repr__(self) -> str:
        return f"NumPyGenerator({self._stream!r})"


# A static Program takes each draw as one call, so that its size may be free. Those that serve the host cannot wait.
for _family in NumPyGenerator.__bases__:
    for _name, _method in vars(_family).items():
        if isinstance(_method, FunctionType) and _name[0] != "_" and _name not in ("bytes", "shuffle"):
            setattr(NumPyGenerator, _name, overridable(_method))


def default_rng(seed: Any = None) -> NumPyGenerator:
    """Return a generator with the methods of NumPy's, whose draws have the same bits on every device.

    The seed is what NumPy takes: None, an integer of any size, a sequence of them, or a `SeedSequence`. A generator or
    a `BitGenerator` of tiops's is used as it is. One of NumPy's gives its next numbers as the seed, and a
    `tiops.random.Generator` spawns a stream.
    """
    if isinstance(seed, NumPyGenerator):
        return seed
    return NumPyGenerator(seed if isinstance(seed, BitGenerator) else BitGenerator(seed))
