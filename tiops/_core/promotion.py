"""Dtype rules of elementwise ops. Each gives the dtypes to which inputs are converted, and the output's."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

from tiops import _dtypes
from tiops._dtypes import DType, Weak

Given: TypeAlias = Sequence[DType | Weak]
Chosen: TypeAlias = tuple[tuple[DType, ...], DType]
DTypeRule: TypeAlias = Callable[..., Chosen]  # takes the op's name, what was given, and the op's params


def same(op: str, given: Given) -> Chosen:
    dtype = _dtypes.promote(op, given)
    return (dtype,) * len(given), dtype


def inexact(op: str, given: Given) -> Chosen:
    """Integers and bools become the default float."""
    kept = [item for item in given if isinstance(item, type) or _dtypes.is_inexact(item)]
    dtype = _dtypes.promote(op, [*kept, float])
    return (dtype,) * len(given), dtype


def predicate(op: str, given: Given) -> Chosen:
    return same(op, given)[0], _dtypes.bool_


def comparison(op: str, given: Given) -> Chosen:
    """As `predicate`, but a signed integer and a uint64, which no dtype holds both of, each keep their sign."""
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
