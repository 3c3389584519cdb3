"""Splits transforms along some axes into passes, and plans their launches."""

import math
import operator
from collections.abc import Iterator, Sequence
from itertools import accumulate, chain, count, pairwise
from typing import Any, Literal, NamedTuple

import numpy as np

from tiops import _dtypes, _shapes
from tiops._backends.gpu.divisors import reciprocal
from tiops._backends.gpu.fft import tables
from tiops._backends.gpu.fft.kernel import End, Pass, Rows
from tiops._backends.gpu.fft.tables import Table
from tiops._backends.gpu.fft.terms import term_for
from tiops._backends.gpu.fft.tile import RADIX_BITS, SLOTS, Stages
from tiops._backends.gpu.workgroup import LANES, plan_groups
from tiops._backends.walk import Job, Launch, Operand
from tiops._dtypes import DType
from tiops._runtime.memory.allocation import allocate
from tiops._runtime.memory.limits import check_fits
from tiops._shapes import Shape, Strides

_COALESCED = SLOTS // 8  # the longest pass whose tile holds enough columns to use whole lines of the cache
_MOST_PASSES = 4  # of a transform, where longer passes can keep it to so few
_GUARD_BITS = 4  # for a part that is larger between passes than any result is


class Side(NamedTuple):
    """How a transform's input or output is stored.

    Terms past the middle that are "mirrored" are the conjugates of those before it. "interleaved" ones go up the even
    places and then down the odd ones.
    """

    order: Literal["plain", "mirrored", "interleaved"] = "plain"
    is_conjugated: bool = False
    is_hermitian: bool = False  # whether a term that is its own mirror image is real
    weights: Table | None = None  # a factor for each term, on the transform's side of the conjugation


class Transform(NamedTuple):
    """The forward transform of a length along an axis. A shorter input is padded, and `size` results are kept."""

    axis: int
    length: int
    size: int
    source: Side
    target: Side
    is_real: bool = False  # whether only their real parts are


class Array(NamedTuple):
    dtype: DType
    shape: Shape
    strides: Strides


class _Step(NamedTuple):
    """A pass, of some length, over the transforms that have the length `span` so far."""

    axis: int
    length: int
    span: int
    columns: int
    source: tuple[Side, int]  # with the number of its terms
    target: tuple[Side, int]
    size: int
    is_real: bool = False
    chirp: int = 0  # the length of the one whose spectrum its results are multiplied by


def _primes(length: int) -> list[int]:
    """Return the prime factors in rising order, but leave those that no tile holds as one."""
    primes = []
    for prime in range(2, min(math.isqrt(length), SLOTS) + 1):
        while length % prime == 0:
            primes.append(prime)
            length //= prime
    return primes + [length] * (length > 1)


def _split(length: int, most: int) -> list[int]:
    """Return the lengths of the passes: as few and as even as will be coalesced, unless that takes over `most`."""
    primes = _primes(length)

    def within(longest: int) -> list[int]:
        for parts in ([1] * number for number in count(1)):
            for prime in reversed(primes):
                parts[parts.index(min(parts))] *= prime
            if all(part <= longest or part in primes for part in parts):
                break
        return parts

    return parts if length > SLOTS and len(parts := within(_COALESCED)) <= most else within(SLOTS)


def _passes(axis: int, length: int, most: int, source: tuple[Side, int], **last: Any) -> list[_Step]:
    parts, between = _split(length, most), (Side(), length)
    spans = accumulate(parts[:-1], operator.mul, initial=1)
    steps = [
        _Step(axis, part, span, length // part, between, between, length)
        for part, span in zip(parts, spans, strict=True)
    ]
    steps[0] = steps[0]._replace(source=source)
    return [*steps[:-1], steps[-1]._replace(**last)]


def _is_correlation(length: int) -> bool:
    return max(_primes(length), default=1) > SLOTS


def steps_of(transform: Transform) -> list[_Step]:
    axis, n, size, source, target, is_real = transform
    if not _is_correlation(n):
        return _passes(axis, n, _MOST_PASSES, (source, n), target=(target, n), size=size, is_real=is_real)
    length, most = 1 << (2 * n - 2).bit_length(), _MOST_PASSES // 2
    source, target = (side._replace(weights=Table(tables.chirp, (n, side.weights))) for side in (source, target))
    filtered = Side(weights=Table(tables.spectrum, (n, length)))
    return [
        *_passes(axis, length, most, (source, n), target=(filtered, length), chirp=n),
        *_passes(axis, length, most, (Side(), length), target=(target, n), size=size, is_real=is_real),
    ]


def _radices(length: int) -> list[int]:
    twos = (primes := _primes(length)).count(2)
    return [2] * (twos % 2) + [4] * (twos // 2) + primes[twos:]


def _in_reals(array: Array) -> list[int]:
    return [stride * (2 if array.dtype.kind == "c" else 1) for stride in array.strides]


def _end(side: Side, period: int, array: Array, axis: int, pitch: int, count: int, inner: int, outer: int) -> End:
    """A row's terms are `pitch` apart along the axis. Its inner digit has `count` values."""
    stride = _in_reals(array)[axis]
    is_across = abs(inner) < abs(stride) * pitch if count > 1 else pitch > 1
    folds = {
        "plain": (1, period, 0),
        "mirrored": (1, period // 2 + 1, period),
        "interleaved": (2, (period + 1) // 2, 2 * period - 1),
    }
    flags = array.dtype.kind == "c", side.is_conjugated, side.is_hermitian, side.weights is not None
    return End(is_across, inner, outer, stride, period, array.shape[axis], *folds[side.order], *flags)


class _Axis(NamedTuple):
    size: int = 1
    strides: Sequence[int] = (0, 0)  # of the source and the target


def _batch(step: _Step, source: Array, target: Array) -> tuple[list[_Axis], _Axis, _Axis]:
    """Return the axes that the job walks, and the outer and inner digits of a row's number, which are the nearest."""
    views = _in_reals(source), _in_reals(target)
    others = sorted(set(range(len(source.shape))) - {step.axis}, key=lambda at: -abs(views[0][at]))
    shape, *strides = (tuple(sizes[at] for at in others) for sizes in (source.shape, *views))
    shape, strides = _shapes.merge_axes(shape, strides)
    *rest, last = _Axis(), *map(_Axis, shape, zip(*strides, strict=True))
    if step.columns == 1 or (last.size > 1 and abs(last.strides[0]) < abs(views[0][step.axis])):
        return rest[:-1], rest[-1], last
    return rest, last, _Axis()


def _plan_pass(device: str, step: _Step, source: Array, target: Array, scale: float) -> Launch:
    real, n = _dtypes.real_of(target.dtype), step.length
    kind, is_chirped = term_for(real), max(_primes(n), default=1) >= 1 << RADIX_BITS
    length = 1 << (n - 1).bit_length() if is_chirped else n
    stages = Stages.of(length, radices := _radices(length))
    roots = Table(tables.chirped_roots, (n, length)) if is_chirped else Table(tables.roots, (n,))
    before, after = step.source[0].weights or roots, step.target[0].weights or roots

    # The results make up for each `shrunk_product`, and for each spectrum, which its table holds scaled down.
    scale *= 2 ** (kind.shift * (2 * len(radices) + 1 if is_chirped else len(radices)))
    scale *= tables.spectrum_peak(n, 2 * length) if is_chirped else 1
    scale *= tables.spectrum_peak(step.chirp, n * step.columns) if step.chirp else 1
    exponent = math.frexp(math.nextafter(scale, 0))[1]
    factor = kind.encode(np.array([math.ldexp(scale, -exponent)])).tobytes()
    # In fixed point a stage multiplies the norm by half the root of its radix.
    headroom = kind.shift * math.ceil(max(accumulate((math.log2(radix) / 2 - 1 for radix in radices), initial=0.0)))

    walked, outer, inner = _batch(step, source, target)
    total, divisors = inner.size * step.columns * outer.size, (inner.size, step.columns, step.span)
    rows = Rows._make([total, n, *divisors, *chain(*map(reciprocal, divisors)), headroom, exponent])
    ends = [
        _end(*step.source, source, step.axis, step.columns, inner.size, inner.strides[0], outer.strides[0]),
        _end(*step.target, target, step.axis, step.span, inner.size, inner.strides[1], outer.strides[1]),
    ]
    if step.span > 1:
        before, ends[0] = Table(tables.twiddles, (step.span * n,)), ends[0]._replace(factors=2)

    shape, strides = zip(*walked, _Axis(-(-total >> stages.row_bits)), strict=True)
    group, table = Operand(None, (*[0] * len(walked), 1)), Operand(_dtypes.uint64, (0,) * len(shape))
    operands = [group, Operand(real, None), *[table] * 3, *(Operand(real, view) for view in zip(*strides, strict=True))]
    numbers = [*map(int, chain(stages, rows, *ends))]
    cost = 2 + sum(radix for radix in radices if radix % 2) // 3  # for the loops whose turns are numbers
    launch = plan_groups(device, Job(Pass(kind, is_chirped), shape, operands, numbers, cost, lanes=LANES, rank=2))
    return lambda x, out: launch(
        0, factor, *[tables.on_device(device, kind, one).at(0) for one in (roots, before, after)], x, out
    )


def _results(source: Array, steps: Sequence[_Step]) -> Iterator[Array]:
    shape, real = source.shape, _dtypes.real_of(source.dtype)
    for step in steps:
        shape = _shapes.resized(shape, step.axis, step.size)
        yield Array(real if step.is_real else _dtypes.complex_of(real), shape, _shapes.contiguous_strides(shape))


def plan_transforms(op: str, device: str, source: Array, transforms: Sequence[Transform], scale: float) -> Launch:
    """Return a launch that takes the places of an array that is not empty, and of its dense result times a scale.

    A forward transform's input is no larger than its largest result. So the first pass takes the scale's exponent,
    and then no pass overflows unless the result does. A correlation's passes may be larger by its length's root.
    """
    longest = max((transform.length for transform in transforms if _is_correlation(transform.length)), default=0)
    if longest:  # before the host makes its tables
        check_fits(op, device, _dtypes.complex_of(_dtypes.real_of(source.dtype)), 1 << (2 * longest - 2).bit_length())
    steps = [step for transform in transforms for step in steps_of(transform)]
    arrays = [source, *_results(source, steps)]
    sizes = [math.prod(array.shape) for array in arrays]
    for (one, held), (array, size) in pairwise(zip(arrays, [0, *sizes[1:]], strict=True)):
        check_fits(op, device, array.dtype, size, held * one.dtype.itemsize)

    scales = [1.0] * len(steps)
    scales[0] = 2.0 ** (math.frexp(scale)[1] - 1 - _GUARD_BITS - (longest.bit_length() + 1) // 2)
    scales[-1] *= scale / scales[0]
    launches = [
        _plan_pass(device, step, *pair, own) for step, pair, own in zip(steps, pairwise(arrays), scales, strict=True)
    ]

    def launch(x: Any, out: Any) -> None:
        for one, array, size in zip(launches[:-1], arrays[1:], sizes[1:], strict=False):
            one(x, x := allocate(device, array.dtype, size).at(0))
        launches[-1](x, out)

    return launch
