"""Folds along the first axis by any elementwise function of two tensors: whole, running, over slices and at indices.

A function that is associative and commutative is applied in a tree, with linear work in a logarithmic number of steps.
Any other is the body of a loop.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from tiops import _dtypes
from tiops._dispatch import interpreters
from tiops._dispatch.interpreters import overridable
from tiops._ops.create.conversion import asarray, astype
from tiops._ops.create.filled import full, positions, zeros
from tiops._ops.elementwise.checks import checked
from tiops._ops.elementwise.clipping import clip, maximum
from tiops._ops.elementwise.comparison import where
from tiops._ops.index.assignment import put
from tiops._ops.index.gather_scatter import gather, scatter, scatter_add
from tiops._ops.index.positions import Indices, Selection
from tiops._ops.reduce.scans import cumulative_sum, diff
from tiops._ops.shape.joining import concat
from tiops._ops.shape.views import broadcast_to, copy, moveaxis, reshape
from tiops._ops.sort.argsort import argsort
from tiops._tensor.tensor import Tensor
from tiops._transforms.loops.functions import scan


class Step(NamedTuple):
    function: Callable[[Tensor, Tensor], Tensor]  # from a total and a term, to a total of the same dtype
    is_associative: bool


def _unless(skipped: Tensor, x: Tensor) -> Tensor:
    """Put 1 in an operand whose result is not used, so that it neither faults nor makes a gradient NaN."""
    return where(skipped, True, x)


def _rows(x: Tensor, at: Tensor) -> Tensor:
    return gather(x, Selection(at, 0, 1))


def _as_column(flags: Tensor, x: Tensor) -> Tensor:
    return flags[(..., *[None] * (x.ndim - 1))]


@overridable
def fold_rows(step: Step, first: Tensor, terms: Tensor, chosen: Tensor | None) -> Tensor:
    """Return what a first total becomes with the terms, or with the `chosen` ones."""
    if step.is_associative and chosen is None:
        while (half := len(terms) // 2) > 0:
            pairs = step.function(terms[:half], terms[half : 2 * half])
            terms = concat([pairs, terms[-1:]]) if len(terms) % 2 else pairs
        return step.function(first, terms[0]) if len(terms) else copy(first)

    def body(total: Tensor, row: tuple[Tensor, Tensor | None]) -> tuple[Tensor, None]:
        term, counts = row
        if counts is None:
            return step.function(total, term), None
        return where(counts, step.function(_unless(~counts, total), _unless(~counts, term)), total), None

    return scan(body, first, (terms, chosen))[0]  # type: ignore[no-any-return]


def _prefixes(step: Step, x: Tensor, starts: Tensor | None) -> Tensor:
    """Join neighbours in pairs, find the running totals of those, and fill in the places between."""

    def joined(totals: Tensor, part: slice) -> Tensor:
        if starts is None:
            return step.function(totals, x[part])
        return where(starts[part], x[part], step.function(_unless(starts[part], totals), x[part]))

    result = copy(x)
    if len(x) > 1:
        odd = _prefixes(
            step, joined(x[:-1:2], slice(1, None, 2)), None if starts is None else starts[:-1:2] | starts[1::2]
        )
        result[1::2] = odd
        if len(x) > 2:
            result[2::2] = joined(odd[: (len(x) - 1) // 2], slice(2, None, 2))
    return result


@overridable
def fold_running(step: Step, seeds: Tensor, terms: Tensor, starts: Tensor | None) -> Tensor:
    """Return the total after each term. In the first row, and in any that `starts` marks, it is the seed instead."""
    if step.is_associative or not len(terms):
        marks = None if starts is None else _as_column(starts, terms)
        return _prefixes(step, seeds if marks is None or seeds is terms else where(marks, seeds, terms), marks)

    def body(total: Tensor, row: tuple[Tensor, ...]) -> tuple[Tensor, Tensor]:
        seed, term, is_start = row
        total = where(is_start, seed, step.function(_unless(is_start, total), _unless(is_start, term)))
        return total, total

    starts = positions(len(terms), _dtypes.int64, terms.device) == 0 if starts is None else starts
    return scan(body, seeds[0], (seeds, terms, starts))[1]  # type: ignore[no-any-return]


def _laid_end_to_end(op: str, indices: Indices, size: int, device: str) -> tuple[Tensor, Tensor, Tensor, int]:
    """Return the first rows and the lengths of the slices, their ends if they were joined, and the room that needs."""
    bad, count = "an index is negative, or beyond the axis", indices.shape[0]
    if isinstance(indices, Tensor):
        firsts = checked(op, bad, (indices >= 0) & (indices < size), indices, IndexError)
    elif int(indices.min()) < 0 or int(indices.max()) >= size:
        raise IndexError(f"{op}: {bad}, of size {size}")
    else:
        firsts = asarray(indices, device=device, copy=True)
    firsts = clip(astype(firsts, _dtypes.int64, copy=False), 0, size - 1)
    lengths = maximum(diff(firsts, append=size), 1)
    ends = cumulative_sum(lengths)
    if not isinstance(indices, Tensor):
        return firsts, lengths, ends, int(np.diff(indices.astype(np.int64)).clip(1).sum()) + (size - int(indices[-1]))
    if not interpreters.is_tracing():
        return firsts, lengths, ends, int(ends[-1])
    overlap = "the slices overlap too much for traced indices; pass those as a list or a NumPy array"
    return firsts, lengths, clip(checked(op, overlap, ends <= size + count, ends), 0, size + count), size + count


def fold_slices(op: str, step: Step | None, x: Tensor, indices: Indices) -> Tensor:
    """Fold the rows from each index up to the next, or take that row if the next is no larger. With no step, add."""
    if (count := indices.shape[0]) == 0:
        return copy(x[:0])
    size, device = x.shape[0], x._layout.device
    firsts, lengths, ends, room = _laid_end_to_end(op, indices, size, device)
    marks = scatter(zeros(room + 1, bool, device=device), Selection(ends, 0, 1, True), full((), True, device=device))[
        :-1
    ]
    numbers, places = cumulative_sum(marks), positions(room, _dtypes.int64, device)  # spare room has the last number
    terms = _rows(x, clip(places + _rows(firsts + lengths - ends, clip(numbers, 0, count - 1)), 0, size - 1))
    if step is None:
        return scatter_add((count + 1, *x.shape[1:]), Selection(numbers, 0, 1), terms)[:count]
    return _rows(fold_running(step, terms, terms, marks | (places == 0) | (numbers == count)), ends - 1)


def fold_at(op: str, step: Step, x: Tensor, selection: Selection, terms: Tensor) -> None:
    """Fold terms into a selection of x, in place. Those for one element come in their order."""
    at, start, stop, distinct = selection
    terms = broadcast_to(terms, selection.shape_in(x.shape))
    if distinct or at.size <= 1:
        return put(op, x, selection, step.function(gather(x, selection), copy(terms)))
    order = argsort(keys := reshape(at, at.size))
    selection = Selection(keys := _rows(keys, order), start, stop)
    rows = _rows(moveaxis(reshape(terms, selection.shape_in(x.shape)), start, 0), order)
    starts: Any = diff(keys, prepend=-2) != 0
    seeds = step.function(_unless(~_as_column(starts, rows), moveaxis(gather(x, selection), start, 0)), rows)
    # Of the totals for one element, the last is the one that is kept.
    return put(op, x, selection, moveaxis(fold_running(step, seeds, rows, starts), 0, start))
