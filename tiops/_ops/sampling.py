"""Random numbers. They depend on the seed, the number of earlier calls and the element's index, and nothing else."""

import operator
from functools import partial

import numpy as np

from tiops import _dtypes, _shapes
from tiops._core import host, promotion, tracing
from tiops._core.apply import apply, as_tensor
from tiops._core.draw import Draw, generator
from tiops._core.elementwise import ANY
from tiops._core.tensor import Tensor, TensorLike
from tiops._dtypes import DType, DTypeLike
from tiops._math import philox
from tiops._ops import references
from tiops._ops.creation import zero_gradient
from tiops._runtime.devices import resolve
from tiops._runtime.places import DeviceLike
from tiops._shapes import ShapeLike
from tiops._symbols import Symbol


def seed(n: int) -> None:
    """Restart the random stream from an integer in [0, 2**64). Without a seed, each process has its own stream."""
    try:
        value = operator.index(n)
    except TypeError:
        raise TypeError(f"seed: needs an integer, got {n!r}") from None
    if not 0 <= value < 2**64:
        raise ValueError(f"seed: {value} is outside [0, 2**64)")
    tracing.perform(partial(generator.reset, value))


def _bernoulli_dtypes(op: str, given: promotion.Given, *, dtype: DType) -> promotion.Chosen:
    """The probability is compared in float32, or in float64 if it or the result is one."""
    (own,) = given
    if _dtypes.kind(_dtypes.promote(op, given)) == "c":
        raise TypeError(f"{op}: unsupported dtype {_dtypes.promote(op, given)}; a probability is real")
    return (_dtypes.float64 if own is _dtypes.float64 or dtype is _dtypes.float64 else _dtypes.float32,), dtype


BERNOULLI = Draw(
    name="bernoulli",
    promote=_bernoulli_dtypes,
    scalar={ANY: philox.bernoulli},
    reference=references.bernoulli,
    gradients={"x": zero_gradient},
)


def bernoulli(x: TensorLike, p: TensorLike | None = None) -> Tensor:
    """Return ones with probability x and zeros otherwise, in x's dtype.

    With `p`, that is the probability, and x gives only the shape, the dtype and the device. A probability outside
    [0, 1], or NaN, is a ValueError: at once, or, if it lives on a GPU, when a result is next read.
    """
    x = as_tensor("bernoulli", x) if isinstance(x, Symbol) else x
    model, device = (x, x._layout.device) if isinstance(x, Tensor) else (host.as_array("bernoulli", x), None)
    probability = model if p is None else p
    if p is not None and isinstance(p, float | int | np.floating) and not 0 <= p <= 1:
        raise ValueError(f"bernoulli: {philox.BAD_PROBABILITY}: got {p}")
    return apply(BERNOULLI, probability, device=device, shape=model.shape, dtype=_dtypes.CANONICAL[model.dtype])


RAND = Draw(
    name="rand", inputs=(), promote=promotion.to_dtype, scalar={"f": philox.uniform}, reference=references.uniform
)


def rand(shape: ShapeLike, dtype: DTypeLike | None = None, *, device: DeviceLike | None = None) -> Tensor:
    """Return numbers drawn evenly from [0, 1), with as many random bits as the dtype has digits."""
    chosen = _dtypes.get_default_dtype() if dtype is None else _dtypes.parse("rand", dtype)
    return apply(RAND, device=resolve("rand", device), shape=_shapes.parse_shape("rand", shape), dtype=chosen)
