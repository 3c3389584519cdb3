"""One pass of a transform: a workgroup loads some rows, transforms them in a tile, and stores them.

A long transform is Stockham's method again, with a pass for each stage. Its input is then a matrix, of which a tile's
row is one column.

A length with a large prime factor is a correlation with a chirp (Bluestein, 1970), over twice the tile's length. Half
of that is padding, so its even and its odd frequencies are found in turn, and one tile serves.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import count, islice
from typing import Any, NamedTuple

from tiops._backends.gpu.divisors import quotient
from tiops._backends.gpu.fft.terms import Term
from tiops._backends.gpu.fft.tile import ITEMS, LANE_BITS, Held, Stages, Tile
from tiops._backends.gpu.workgroup import LANES, Workgroup, loop
from tiops._runtime.codegen import ir
from tiops._scalar.control import Variable, repeat, when
from tiops._scalar.formats import float_from_bits
from tiops._scalar.values import Bool, Int, integer, select

FINE_BITS = 11  # a twiddle between passes is the product of one for these bits of its angle and one for the rest
_GROUP, _SCALE, _ROOTS, _BEFORE, _AFTER, _SOURCE, _TARGET = range(7)  # the operands

# The numbers of a job, in four records that hold integers on the host and Ints in the kernel.


class Rows(NamedTuple):
    """A row's number has three digits: an inner axis of the batch, a column, and an outer axis."""

    total: Any
    length: Any
    inner: Any
    columns: Any
    span: Any  # the length of the transforms that earlier passes have made
    inner_multiplier: Any  # these are the `reciprocal`s of those three
    inner_shift: Any
    column_multiplier: Any
    column_shift: Any
    span_multiplier: Any
    span_shift: Any
    headroom: Any  # bits by which the stages may raise a row's norm
    exponent: Any  # of the results' scale


class End(NamedTuple):
    """Where the source or the target has a term. Strides count real numbers."""

    is_across: Any  # whether neighbouring lanes take neighbouring rows, since those are nearer in memory
    inner_stride: Any
    outer_stride: Any
    stride: Any
    period: Any  # terms from here on are padding
    size: Any  # and so are places from here on
    step: Any  # term k is at the place `k * step`,
    fold: Any  # or from here on, conjugated,
    top: Any  # at `top - k * step`
    is_complex: Any
    is_conjugated: Any
    is_hermitian: Any  # whether a term that is its own mirror image is real
    factors: Any  # how many each term is multiplied by: one from a table, or the two of a twiddle


def _word(group: Workgroup, slot: int, at: Int | None = None) -> Int:
    return group.formats[slot].encode(group.load(slot, at))[0]


def _factor(group: Workgroup, kind: type[Term], table: int, at: Int) -> Term:
    width = kind.precision.width // 32
    return kind.unpacked([_word(group, table, at * width + offset) for offset in range(width)])


class _Place(NamedTuple):
    exists: Bool
    at: Int  # 0 if it does not exist
    has_imag: Bool
    sign: Int  # a word to XOR the imaginary part with


class _Row:
    """The row of which a lane loads or stores some terms."""

    def __init__(self, group: Workgroup, kind: type[Term], stages: Stages, rows: Rows, end: End) -> None:
        self._group, self._kind, self._rows, self._end = group, kind, rows, end
        self._row_bits: Int = stages.row_bits
        lane, is_across, team_bits = group.lane, end.is_across != 0, LANE_BITS - stages.row_bits
        self.team = integer(LANES) >> stages.row_bits
        self.row: Int = select(is_across, lane & (integer(1) << stages.row_bits) - 1, lane >> team_bits)
        self.first = select(is_across, lane >> stages.row_bits, lane & self.team - 1)

        number = (group.position(_GROUP, None) << stages.row_bits) + self.row
        self._length = select(number < rows.total, rows.length, 0)
        rest = quotient(number, rows.inner_multiplier, rows.inner_shift)
        outer = quotient(rest, rows.column_multiplier, rows.column_shift)
        self._start = (number - rest * rows.inner) * end.inner_stride + outer * end.outer_stride
        self._column = rest - outer * rows.columns
        self._phase = self._column - quotient(self._column, rows.span_multiplier, rows.span_shift) * rows.span

    def slot(self, k: Int) -> Int:
        return (k << self._row_bits) + self.row

    @contextmanager
    def each(self) -> Iterator[Int]:
        with repeat(ITEMS) as turn:
            yield self.first + turn * self.team

    def _place(self, k: Int, index: Int) -> _Place:
        end, is_folded = self._end, index >= self._end.fold
        place = select(is_folded, end.top - index * end.step, index * end.step)
        exists = (k < self._length) & (index < end.period) & (place < end.size)
        is_real = (end.is_hermitian != 0) & ((index == 0) | (index + index == end.period))
        sign = select(is_folded ^ (end.is_conjugated != 0), self._kind.zero().real + self._kind.precision.sign, 0)
        return _Place(exists, select(exists, self._start + place * end.stride, 0), ~is_real, sign)

    def floats(self, k: Int) -> Term:
        exists, at, has_imag, sign = self._place(k, self._column + k * self._rows.columns)
        real, imag = (_word(self._group, _SOURCE, where) for where in (at, at + self._end.is_complex))
        has_imag &= exists & (self._end.is_complex != 0)
        return self._kind(select(exists, real, 0), select(has_imag, imag ^ sign, 0))

    def load(self, k: Int, exponent: Int) -> Term:
        term, index = Variable(self.floats(k).from_floats(exponent)), self._column + k * self._rows.columns
        with loop(self._end.factors) as turn:
            angle, fine = k * self._phase, 1 << FINE_BITS
            at = select(self._end.factors == 1, index, select(turn == 0, angle & fine - 1, (angle >> FINE_BITS) + fine))
            is_listed = (k < self._length) & (index < self._end.period)
            term.value *= _factor(self._group, self._kind, _BEFORE, select(is_listed, at, 0))
        return term.value

    def store(self, k: Int, result: Term, exponent: Int, is_finite: Bool) -> None:
        group, kind, rows = self._group, self._kind, self._rows
        index = (self._column - self._phase) * rows.length + self._phase + k * rows.span
        exists, at, has_imag, sign = self._place(k, index)
        with when(exists):
            term, scale = Variable(result), _word(group, _SCALE)
            with loop(self._end.factors):
                term.value *= _factor(group, kind, _AFTER, index)
            floats = select(is_finite, term.value.to_floats(scale, exponent), complex("nan+nanj"))
            group.store(_TARGET, float_from_bits(floats.real), at)
            with when(self._end.is_complex != 0):
                imag = select(has_imag & (floats.imag + floats.imag != 0), floats.imag ^ sign, 0)  # and never -0.0
                group.store(_TARGET, float_from_bits(imag), at + 1)


@dataclass(frozen=True)
class Pass:
    kind: type[Term]
    is_chirped: bool

    @ir.traced
    def compute(self, group: Workgroup) -> None:
        kind, numbers = self.kind, map(group.number, count())
        stages, rows = Stages(*islice(numbers, len(Stages._fields))), Rows(*islice(numbers, len(Rows._fields)))
        source, target = (_Row(group, kind, stages, rows, End(*islice(numbers, len(End._fields)))) for _ in range(2))
        root = partial(_factor, group, kind, _ROOTS)
        tile, size = Tile(group, kind, stages, root), Variable(integer(0, "u32"))
        with source.each() as k:
            floats = source.floats(k)
            size.value = kind.merged(size.value, kind.merged(kind.size_of(floats.real), kind.size_of(floats.imag)))
        sizes = tile.row_sizes(source.slot(source.first), size.value, [source.row, target.row])
        exponent, last_exponent = (kind.exponent(size) + rows.headroom for size in sizes)

        if self.is_chirped:
            held = Held(kind)
            with repeat(2) as half:
                chirp = stages.length * (half + half + 1)  # where it starts among the roots; its spectrum follows
                with source.each() as k:
                    tile[source.slot(k)] = source.load(k, exponent) * root(chirp + k)
                group.barrier()
                with repeat(2) as turn:
                    tile.even_stages()
                    with when(turn == 0), tile.each_slot() as slot:
                        tile[slot] *= root(chirp + stages.length + (slot >> stages.row_bits))
                with target.each() as k:
                    held.push(held.terms[0] + tile[target.slot(k)].shrunk_product(root(chirp + k)))
                group.barrier()
            for item, term in enumerate(held.terms):
                tile[target.slot(target.first + target.team * item)] = term  # only this lane reads it
        else:
            with source.each() as k:
                tile[source.slot(k)] = source.load(k, exponent)
            group.barrier()
            tile.even_stages()
            tile.odd_stages()

        with target.each() as k:
            target.store(k, tile[target.slot(k)], last_exponent + rows.exponent, kind.is_finite(sizes[1]))
