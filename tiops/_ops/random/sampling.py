"""Random numbers. They depend on the seed, the number of earlier draws and the element's index, and nothing else."""

from collections.abc import Sequence
from typing import Any, SupportsIndex

import numpy as np

from tiops import _dtypes, _shapes
from tiops._dispatch import promotion, stream
from tiops._dispatch.apply import apply, as_tensor
from tiops._dispatch.interpreters import is_tracing
from tiops._dispatch.kinds.draw import Draw
from tiops._dispatch.kinds.elementwise import ANY
from tiops._dispatch.stream import Stream
from tiops._dispatch.symbols import Symbol
from tiops._dtypes import DType, DTypeLike
from tiops._math.random import philox
from tiops._ops.create.callable_dtypes import CallableDType
from tiops._ops.create.filled import zero_gradient
from tiops._runtime.devices import resolve
from tiops._runtime.places import DeviceLike
from tiops._shapes import Shape, ShapeLike
from tiops._tensor import host
from tiops._tensor.tensor import Tensor, TensorLike


def seed(n: int) -> None:
    """Restart the default generator from an integer in [0, 2**64). Without a seed, each process has its own stream."""
    stream.default.seed(n)


def _bernoulli_dtypes(op: str, given: promotion.Given, *, dtype: DType | None = None) -> promotion.Chosen:
    """The probability is compared in float32, or in float64 if it or the result is one."""
    (own,) = given
    dtype = _dtypes.promote(op, given) if dtype is None else dtype
    if _dtypes.kind(_dtypes.promote(op, given)) == "c":
        raise TypeError(f"{op}: unsupported dtype {_dtypes.promote(op, given)}; a probability is real")
    return (_dtypes.float64 if own is _dtypes.float64 or dtype is _dtypes.float64 else _dtypes.float32,), dtype


BERNOULLI = Draw(
    name="bernoulli",
    promote=_bernoulli_dtypes,
    scalar={ANY: philox.bernoulli},
    in_fours=True,
    gradients={"x": zero_gradient},
)


def bernoulli(x: TensorLike, p: TensorLike | None = None, *, generator: Stream | None = None) -> Tensor:
    """Return ones with probability x and zeros otherwise, in x's dtype.

    With `p`, that is the probability, and x gives only the shape, the dtype and the device. A probability outside
    [0, 1], or NaN, is a ValueError: at once, or, if it lives on a GPU, when the result is read.
    """
    if p is None and generator is None and type(x) is Tensor and not is_tracing():
        return apply(BERNOULLI, x)  # params would be a quarter of a small call
    x = as_tensor("bernoulli", x) if isinstance(x, Symbol) else x
    model, device = (x, x._layout.device) if isinstance(x, Tensor) else (host.as_array("bernoulli", x), None)
    probability = model if p is None else p
    if p is not None and isinstance(p, float | int | np.floating) and not 0 <= p <= 1:
        raise ValueError(f"bernoulli: {philox.BAD_PROBABILITY}: got {p}")
    dtype = _dtypes.CANONICAL[model.dtype]
    return apply(BERNOULLI, probability, device=device, shape=model.shape, dtype=dtype, generator=generator)


def _float_draw(name: str, scalar: Any) -> Draw:
    return Draw(name=name, inputs=(), promote=promotion.to_dtype, scalar={"f": scalar}, in_fours=True)


RAND = _float_draw("rand", philox.uniform)
RANDN = _float_draw("randn", philox.normal)


def _draw_floats(op: Draw, shape: Any, more: Sequence[Any], dtype: Any, device: Any, generator: Any) -> Tensor:
    if more and dtype is None and isinstance(more[-1], np.dtype | CallableDType | type | str | None):
        *more, dtype = more
    sizes = _shapes.parse_shape(op.name, (shape, *more) if more else shape)
    chosen = _dtypes.get_default_dtype() if dtype is None else _dtypes.parse(op.name, dtype)
    return apply(op, device=resolve(op.name, device), shape=sizes, dtype=chosen, generator=generator)


def rand(
    shape: ShapeLike = (),
    *more: SupportsIndex | DTypeLike | None,
    dtype: DTypeLike | None = None,
    device: DeviceLike | None = None,
    generator: Stream | None = None,
) -> Tensor:
    """Return numbers drawn evenly from [0, 1), with as many random bits as the dtype has digits.

    Call it as `rand((2, 3), "float64")` or as `rand(2, 3, dtype="float64")`.
    """
    return _draw_floats(RAND, shape, more, dtype, device, generator)


def randn(
    shape: ShapeLike = (),
    *more: SupportsIndex | DTypeLike | None,
    dtype: DTypeLike | None = None,
    device: DeviceLike | None = None,
    generator: Stream | None = None,
) -> Tensor:
    """Return standard normal numbers. It is called as `rand` is.

    Each inverts the distribution at 64 random bits, so the tails reach 9.08. Devices agree in every bit, and dtypes
    but for rounding errors.
    """
    return _draw_floats(RANDN, shape, more, dtype, device, generator)


def shape_or_size(op: str, shape: ShapeLike | None, size: ShapeLike | None) -> Shape | None:
    """Return the shape that was given under Paddle's name, or under NumPy's and PyTorch's."""
    if shape is not None and size is not None:
        raise TypeError(f"{op}: shape and size are two names for one argument; give one")
    given = size if shape is None else shape
    return None if given is None else _shapes.parse_shape(op, given)


# Takes the lowest value and how far the highest is above it, each modulo 2**64.
RANDINT = Draw(
    name="randint",
    inputs=("low", "extent"),
    promote=lambda op, given, dtype: ((_dtypes.uint64,) * 2, dtype),
    scalar={"biu": philox.integer},
)


_ZERO = np.uint64(0)  # converts what is added to it, even a traced integer


def randint(
    low: SupportsIndex = 0,
    high: ShapeLike | None = None,
    shape: ShapeLike | None = None,
    dtype: DTypeLike | None = None,
    *,
    size: ShapeLike | None = None,
    device: DeviceLike | None = None,
    generator: Stream | None = None,
) -> Tensor:
    """Return integers drawn evenly from [low, high), or from [0, low) without `high`. They are int64 by default.

    The range may be all of the dtype's. The values are the same in every dtype that holds them, and on every device.
    """
    if isinstance(high, tuple | list) and shape is None and size is None:  # PyTorch's randint(high, size)
        high, shape = None, high
    start, stop = _shapes.integers("randint", "(low, high)", (0, low) if high is None else (low, high))  # type: ignore[arg-type]
    chosen = _dtypes.int64 if dtype is None else _dtypes.parse("randint", dtype)
    RANDINT.function_for(chosen)
    if start >= stop:
        raise ValueError(f"randint: the range [{start}, {stop}) is empty")
    least, most = (0, 1) if chosen is _dtypes.bool_ else (np.iinfo(chosen).min, np.iinfo(chosen).max)
    if start < least or stop - 1 > most:
        raise ValueError(f"randint: the range [{start}, {stop}) does not fit {chosen}, which holds [{least}, {most}]")
    bounds = _ZERO + start % 2**64, _ZERO + (stop - 1 - start)
    sizes = shape_or_size("randint", shape, size) or ()
    return apply(RANDINT, *bounds, device=resolve("randint", device), shape=sizes, dtype=chosen, generator=generator)
