"""Finds what a call with free sizes returns, by trying it with real sizes in their place.

So no op needs a rule of its own for free sizes. A size that differs between the trials is free in its turn. A result
can change its course only at 0 or at a number that the call has, so the trials go past each of those.
"""

import itertools
import math
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from tiops import _trees
from tiops._errors import TraceError
from tiops._static.steps import STAND_INS, Arguments, Free, Size, Use, constants_in, evaluate, sizes_in
from tiops._tensor.tensor import Layout

_MOST_TRIALS = 1000
_MOST_TURNS = 8
_MOST_DIVISOR = 10_000
_MISFITS = (ValueError, IndexError, ArithmeticError)  # what other sizes may cure


class Result(NamedTuple):
    """A tensor that a trial gave."""

    layout: Layout
    tracked: bool = False
    shared: bool = False  # whether its memory is another tensor's too, in a way that no update can follow
    viewed: bool = False  # whether it is a view of the first argument, which is the only tensor
    read_only: bool = False


class Trial(NamedTuple):
    leaves: list[Any]
    structure: _trees.Structure
    details: Any  # the caller's own


class Varying(NamedTuple):
    """A number that depends on free sizes, with its value for each of STAND_INS."""

    stand_ins: tuple[Any, ...]
    most: int | None = None  # if it stops growing, as the size of `x[:3]` does


Attempt = Callable[[Callable[[Free], int]], Trial]


def layout_in_trial(use: Use, size_of: Callable[[Free], int]) -> Layout:
    _, dtype, shape, strides = use.layout
    if is_fixed(shape):
        return Layout("cpu", dtype, shape, strides)
    return Layout.dense("cpu", dtype, tuple(evaluate(size, size_of) for size in shape))


def is_fixed(shape: Sequence[Any]) -> bool:
    return all(isinstance(size, int) for size in shape)


def infer(name: str, arguments: Arguments, attempt: Attempt) -> Trial:
    """Return a trial's result, with a `Varying` for each size or number that is not always the same."""
    numbers = [n for part in arguments.parts() for n in (part.layout.shape if isinstance(part, Use) else [part])]
    free = list({id(size): size for number in numbers for size in sizes_in(number)}.values())
    if not free:
        return attempt(id)
    fixed = [abs(number) for number in numbers if type(number) is int]
    errors: list[Exception] = []

    def tried(values: Sequence[int]) -> Trial | None:
        chosen = dict(zip(map(id, free), values, strict=True))
        try:
            return attempt(lambda size: chosen[id(size)])
        except _MISFITS as error:
            errors.append(error)
            return None
        except TypeError as error:
            raise _masked(error, values, fixed) from None

    usual = list(zip(*(size.stand_ins for size in free), strict=True))
    main = [*map(tried, usual)]
    if main[0] and main[1]:
        _check_form(name, main[0], main[1])
        # One at a time too, since changes to two sizes may cancel.
        others = [tried((*usual[0][:at], usual[1][at], *usual[0][at + 1 :])) for at in range(len(free))]
    else:
        others = [*map(tried, itertools.islice(_search(len(free), fixed), _MOST_TRIALS))]
    trials = [trial for trial in (*main, *others) if trial]
    if not trials:
        raise _masked(errors[0], usual[0], fixed) from None

    def probed(values: Sequence[int]) -> Trial | None:
        chosen = {id(size): n if size.most is None else min(n, size.most) for size, n in zip(free, values, strict=True)}
        try:
            return attempt(lambda size: chosen[id(size)])
        except (*_MISFITS, MemoryError):
            return None

    turns = sorted({*(turn for part in arguments.parts() for turn in _turns(part))})
    beyond = STAND_INS[0] * (3 + 2 * (sum(turns) + sum(n for n in fixed if n < 2**48)) // STAND_INS[0])
    large = [probed([n] * len(free)) for n in (beyond, 2 * beyond)]
    if large[0] and main[0]:
        _check_form(name, main[0], large[0])
    others = [probed([n] * len(free)) for n in (0, *(turn + 1 for turn in turns[-_MOST_TURNS:]))]
    if len(free) > 1:
        others += (probed((*usual[0][:at], n, *usual[0][at + 1 :])) for at in range(len(free)) for n in (0, beyond))
    is_monotonic = not any(isinstance(number, Size) and number.var.node.inputs for number in numbers)
    return _merged(main, [*trials, *filter(None, large + others)], large if is_monotonic else [None, None])


def _turns(part: Any) -> list[int]:
    """Return the numbers in an argument at which a result may change its course."""
    if isinstance(part, Size):
        return [turn for constant in constants_in(part) for turn in _turns(constant)]
    if isinstance(part, np.ndarray) and part.size and part.dtype.kind in "iu":
        return [abs(int(part.min())), abs(int(part.max()))]
    if isinstance(part, range):
        return [abs(part.start), abs(part.stop)]
    size: Any = abs(part) if isinstance(part, int | float | np.integer | np.floating) else 0
    return [math.ceil(size)] if 2 < size < 2**48 else []


def _search(count: int, fixed: Sequence[int]) -> Iterator[tuple[int, ...]]:
    """Yield values for free sizes that must agree with each other, or with the fixed sizes in sight."""
    sizes, total = sorted(set(fixed) - {0}), math.prod(filter(None, fixed))
    multiples = (factor * size for size in (*sizes, total) for factor in (1, 2, 3))
    divisors = (
        n
        for low in range(1, min(math.isqrt(total), _MOST_DIVISOR) + 1)
        if total % low == 0
        for n in (low, total // low)
    )
    alike = list(dict.fromkeys([*STAND_INS, *multiples, *fixed, *divisors]))  # a reshape needs a divisor
    yield from ((size,) * count for size in alike[: _MOST_TRIALS // 2])
    yield from itertools.product(dict.fromkeys([*sizes, STAND_INS[0], 1, 2]), repeat=count)


def _masked(error: Exception, stand_ins: Sequence[int], fixed: Sequence[int]) -> Exception:
    """Show -1 in a message where it has a stand-in, or a count of elements that comes from one."""

    def shown(match: re.Match[str]) -> str:
        number = int(match[0])
        is_free = number >= STAND_INS[0] // 100 and (number in stand_ins or number % STAND_INS[0] == 0)
        return "-1" if is_free and number not in fixed else match[0]

    error.args = tuple(re.sub(r"(?<![\w.])\d+\b", shown, x) if isinstance(x, str) else x for x in error.args)
    return error


def _form(trial: Trial) -> object:
    return trial.structure, [len(x.layout.shape) if isinstance(x, Result) else None for x in trial.leaves]


def _check_form(name: str, one: Trial, other: Trial) -> None:
    if _form(one) != _form(other):
        raise TraceError(f"{name}: the number of its results depends on a free size; give static.data a fixed size")


def _merged(main: Sequence[Trial | None], trials: Sequence[Trial], large: Sequence[Trial | None]) -> Trial:
    first = trials[0]
    # A size of 0 or 1 may change the form, as in a squeeze. A run in which it does is an error.
    alike = [trial for trial in trials if _form(trial) == _form(first)]
    main, large = ([x if x and _form(x) == _form(first) else None for x in some] for some in (main, large))

    def number(pick: Callable[[Trial], Any]) -> Any:
        if all(pick(trial) is pick(first) or pick(trial) == pick(first) for trial in alike):
            return pick(first)
        kind = type(pick(first))
        stand_ins = [pick(trial) if trial else kind(n) for trial, n in zip(main, STAND_INS, strict=True)]
        if kind is not int:
            return Varying(tuple(stand_ins))
        if large[0] and large[1] and pick(large[0]) == pick(large[1]):
            return Varying(tuple(stand_ins), max(map(pick, alike)))
        # One that only starts to grow beyond the stand-ins must not pass for an empty or a broadcast axis.
        return Varying(STAND_INS if stand_ins[0] == stand_ins[1] in (0, 1) else tuple(stand_ins))

    def leaf(at: int) -> Any:
        item = first.leaves[at]
        if not isinstance(item, Result):
            return number(lambda trial: trial.leaves[at]) if isinstance(item, int | float) else item

        def size(axis: int) -> Any:
            return number(lambda trial: trial.leaves[at].layout.shape[axis])

        return item._replace(layout=layout_for(item.layout.dtype, tuple(map(size, range(len(item.layout.shape))))))

    return first._replace(leaves=[*map(leaf, range(len(first.leaves)))])


def layout_for(dtype: Any, shape: tuple[Any, ...]) -> Layout:
    """Return a variable's layout. With a free size, its strides mean nothing."""
    return Layout.dense("cpu", dtype, shape) if is_fixed(shape) else Layout("cpu", dtype, shape, (1,) * len(shape))
