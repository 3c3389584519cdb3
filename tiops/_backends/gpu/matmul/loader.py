"""The tile loader: copies slabs of one operand of a product into shared memory, from where the lanes read them.

A line is a row of x or a column of y. A load from shared memory costs an address besides itself, and takes at most 64
bits. So a cell there holds one term of two lines, which are half a tile apart.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator

from tiops._backends.gpu.matmul.multiply import Number, Sums
from tiops._backends.gpu.workgroup import Workgroup
from tiops._scalar.control import when
from tiops._scalar.values import Bool, Int, Value, integer, select


def split(number: Int, power: int) -> tuple[Int, Int]:
    """Return the quotient and the remainder by a power of two."""
    return number >> power.bit_length() - 1, number & power - 1


def _words(number: Number) -> list[Int]:
    return [word for value in number for word in value.parts()]


def _packed(first: Number, second: Number) -> Iterator[Int]:
    for low, high in zip(_words(first), _words(second), strict=True):
        yield from (low, high) if low.width == 64 else [low.unsigned().to("u64") | high.unsigned().to("u64") << 32]


def _unpacked(model: Number, cell: Iterator[Int]) -> list[Number]:
    pairs = []
    for word in _words(model):
        low = next(cell)
        pairs.append([half.to(word.type).expr for half in (low, next(cell) if word.width == 64 else low >> 32)])
    return [[value.rebuilt(words) for value in model] for words in map(iter, zip(*pairs, strict=True))]


class Loader(ABC):
    """Neighbouring lanes read along the terms, or else along the lines. That is chosen at run time, to save kernels."""

    def __init__(self, group: Workgroup, sums: Sums, slot: int, lines: int, along_terms: Bool) -> None:
        self._group, self._sums, self._slot, self._half = group, sums, slot, lines // 2
        self._pitch = self._half + 1  # odd, so that a line's terms lie in different banks
        self._model = sums.blank(group.formats[slot])
        self._shared = [group.shared(word, sums.depth * self._pitch) for word in _packed(self._model, self._model)]
        self._cells, self._count = self._own_cells(along_terms), self._half * sums.depth // group.lanes

    def _own_cells(self, along_terms: Bool) -> tuple[Int, Int, Int, Int]:
        """Return the line and the term of this lane's first cell, and how many of each lie between its cells."""
        lane, lanes, depth = self._group.lane, self._group.lanes, self._sums.depth
        by_terms = *split(lane, depth), integer(lanes // depth), integer(0)
        by_lines = *reversed(split(lane, self._half)), integer(0), integer(lanes // self._half)
        line, term, lines, terms = (select(along_terms, *pair) for pair in zip(by_terms, by_lines, strict=True))
        return line, term, lines, terms

    @abstractmethod
    def load(self, first: Int, terms: Int) -> None:
        """Copy the slab that starts at the `first` of some terms, with zeros for the terms past the last."""

    def _share(self, values: Iterable[Value]) -> None:
        """Store this lane's cells, from two values for each."""
        (line, term, lines_apart, terms_apart), numbers = self._cells, map(self._sums.factors, values)
        place, step = term * self._pitch + line, terms_apart * self._pitch + lines_apart
        for pair in zip(numbers, numbers, strict=True):
            for shared, word in zip(self._shared, _packed(*pair), strict=True):
                shared[place] = word
            place += step

    def factors(self, turn: Int, terms: int, line: Int, spacing: int) -> Iterator[list[Number]]:
        """Yield each of a few terms, the `turn`th such run in the slab, of every `spacing`th line from one."""
        start = turn * (terms * self._pitch) + line
        for term in range(terms):
            places = [start + (term * self._pitch + skip) for skip in range(0, self._half, spacing)]
            cells = [_unpacked(self._model, (shared[place] for shared in self._shared)) for place in places]
            yield [cell[half] for half in range(2) for cell in cells]


class StridedLoader(Loader):
    """For a matrix. Neighbouring lanes read along the axis with the shorter stride."""

    def __init__(
        self, group: Workgroup, sums: Sums, slot: int, lines: int, left: Int, line_stride: Int, term_stride: Int
    ) -> None:
        """Take the number of lines in a tile, and how many are left from its first to the operand's edge."""
        super().__init__(group, sums, slot, lines, abs(term_stride) < abs(line_stride))
        self._left, self._strides = left, (line_stride, term_stride)

    def _offset(self, line: Int, term: Int) -> Int:
        return line * self._strides[0] + term * self._strides[1]

    def load(self, first: Int, terms: Int) -> None:
        if self._count == 1:
            return self._copy(first, terms, ragged=True)
        whole = (self._left >= 2 * self._half) & (terms - first >= self._sums.depth)
        with when(whole):
            self._copy(first, terms, ragged=False)
        with when(~whole):
            self._copy(first, terms, ragged=True)

    def _copy(self, first: Int, terms: Int, *, ragged: bool) -> None:
        line, term, lines_apart, terms_apart = self._cells
        origin, zero = self._group.position(self._slot, None), self._group.formats[self._slot].zero()
        at, step = origin + self._offset(line, first + term), self._offset(lines_apart, terms_apart)
        loaded: list[tuple[Value, Bool]] = []
        for n in range(self._count):  # all loads come first, so that they overlap
            left = select(terms_apart * n < terms - first - term, self._left - line - lines_apart * n, 0)
            for skip in 0, self._half:
                own, inside = at + self._strides[0] * skip, left > skip
                own = select(inside, own, origin) if ragged else own
                loaded.append((self._group.load(self._slot, own - origin), inside))
            at += step
        self._share(select(inside, value, zero) if ragged else value for value, inside in loaded)


class TableLoader(Loader):
    """An element's offset is its line's plus its term's. Past an edge, those tables repeat one that is inside."""

    def __init__(self, group: Workgroup, sums: Sums, slot: int, lines: int, along_terms: Bool) -> None:
        super().__init__(group, sums, slot, lines, along_terms)
        self.line_at, self.term_at = group.shared(group.lane, lines), group.shared(group.lane, sums.depth)

    def load(self, first: Int, terms: Int) -> None:
        (line, term, lines_apart, terms_apart), left = self._cells, terms - first
        loaded: list[tuple[Value, Bool]] = []
        for _ in range(self._count):
            at, inside = self.term_at[term], term < left
            loaded += [
                (self._group.load(self._slot, at + self.line_at[line + skip]), inside) for skip in (0, self._half)
            ]
            line, term = line + lines_apart, term + terms_apart
        self._share(select(inside, value, self._group.formats[self._slot].zero()) for value, inside in loaded)
