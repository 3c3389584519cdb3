"""Dtype rules of elementwise ops. Each gives the dtypes to which inputs are converted, and the output's."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

from tiops import _dtypes
from tiops._dtypes import DType, Weak

Given: TypeAlias = Sequence[DType | Weak]
Chosen: TypeAlias = tuple[tuple[DType, ...], DType]
DTypeRule: TypeAlias = Callable[..., Chosen]  # takes the op's name, what was given, and the op's params

_DOUBLES: dict[Weak, DType] = {float: _dtypes.float64, complex: _dtypes.complex128}


def same(op: str, given: Given) -> Chosen:
    dtype = _dtypes.promote(op, given)
    return (dtype,) * len(given), dtype


def inexact(op: str, given: Given) -> Chosen:
    """Integers and bools become the default float."""
    kept = [item for item in given if isinstance(item, type) or _dtypes.is_inexact(item)]
    dtype = _dtypes.promote(op, [*kept, float])
    return (dtype,) * len(given), dtype


def _integers(given: Given) -> list[DType]:
    return [item for item in given if not isinstance(item, type) and item.kind in "biu"]


def _floats(given: Given) -> list[DType]:
    return [item for item in given if not isinstance(item, type) and _dtypes.is_inexact(item)]


def _computed_in(op: str, chosen: Chosen, floats: Sequence[DType]) -> Chosen:
    dtypes, dtype = chosen
    return ((_dtypes.promote(op, [dtype, *floats]),) * len(dtypes), dtype) if _dtypes.is_inexact(dtype) else chosen


def difference(op: str, given: Given) -> Chosen:
    """As `same`, for an op that can cancel an integer's leading digits: only its result is rounded."""
    return _computed_in(op, same(op, given), [_dtypes.holding(item) for item in _integers(given)])


def periodic(op: str, given: Given) -> Chosen:
    """As `inexact`, for a function that needs an integer's last digits."""
    return _computed_in(op, inexact(op, given), [_dtypes.holding(item) for item in _integers(given)])


def product(op: str, given: Given) -> Chosen:
    """As `same`, but an integer, such as a count, does not pass through a 16-bit float, where it may overflow."""
    return _computed_in(op, same(op, given), [_dtypes.float32 for item in _integers(given) if item.kind != "b"])


def quotient(op: str, given: Given) -> Chosen:
    """As `product`, in floats. Unless a float array decides, integers that float32 cannot hold give float64."""
    integers = _integers(given)
    wide = not _floats(given) and any(_dtypes.holding(item) is _dtypes.float64 for item in integers)
    dtype = inexact(op, [*given, _dtypes.float64] if wide else given)[1]
    return _computed_in(op, ((dtype,) * len(given), dtype), [_dtypes.float32 for item in integers if item.kind != "b"])


def predicate(op: str, given: Given) -> Chosen:
    return same(op, given)[0], _dtypes.bool_


def comparison(op: str, given: Given) -> Chosen:
    """As `predicate`, but no integer is rounded or wrapped: where no dtype holds both sides, each keeps its own."""
    if not _floats(given):  # so a Python float has nothing to round it
        given = [_DOUBLES.get(item, item) if isinstance(item, type) else item for item in given]
    if (integers := _integers(given)) and (floats := _floats(given)):
        wide = _dtypes.widened(floats[0])
        held = integers[0].itemsize < _dtypes.real_of(wide).itemsize
        return tuple(item if item is integers[0] and not held else wide for item in given), _dtypes.bool_
    x, y = (item if isinstance(item, type) else item.kind for item in given)
    if {x, y} == {"i", "u"} and any(item is _dtypes.uint64 for item in given):
        return tuple(_dtypes.int64 if kind == "i" else _dtypes.uint64 for kind in (x, y)), _dtypes.bool_
    return predicate(op, given)


def logical(op: str, given: Given) -> Chosen:
    return (_dtypes.bool_,) * len(given), _dtypes.bool_


def to_real(op: str, given: Given) -> Chosen:
    dtypes, dtype = same(op, given)
    return dtypes, _dtypes.real_of(dtype)


def to_dtype(op: str, given: Given, *, dtype: DType) -> Chosen:
    return (dtype,) * len(given), dtype
