"""Values inside a kernel: the base class, booleans and integers."""

from __future__ import annotations

import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar

from tiops._runtime.codegen import ir
from tiops._scalar import target

if TYPE_CHECKING:
    from typing_extensions import Self


class Value(ABC):
    """A number that exists when the kernel runs. Operators on it append statements to the kernel."""

    __array_ufunc__ = None  # a NumPy scalar on the left defers to the operators here

    @abstractmethod
    def parts(self) -> list[Int | Bool]:
        """Return the integers or booleans that hold this value."""

    @abstractmethod
    def rebuilt(self, parts: Iterator[ir.Expr]) -> Self:
        """Return a value of this type that is held by the next few `parts`."""

    @abstractmethod
    def constant(self, number: Any) -> Self:
        """Return a Python number as a value of this type."""

    def lift(self, other: Any) -> Self:
        """Return `other`, a value of this type or a Python number, as a value of this type."""
        if not isinstance(other, Value):
            return self.constant(other)
        if type(other) is not type(self) or repr(other) != repr(self):
            raise TypeError(f"scalar code mixes {self!r} with {other!r}; convert one of them")
        return other

    def apart(self, place: int) -> Self:
        """Return this value as an op's operand at some place, which no compiler may take for another of them."""
        return self

    def _chosen(self, condition: Bool, other: Self) -> Self:
        """Return this value where the condition holds, and the other elsewhere."""
        pairs = zip(self.parts(), other.parts(), strict=True)
        return self.rebuilt(ir.compute("select", condition.expr, a.expr, b.expr) for a, b in pairs)

    def __bool__(self) -> NoReturn:
        # Taichi's own expressions are always true, so an `if` on one silently takes the first branch.
        raise TypeError("a value in a kernel has no truth while it is traced; use select")

    def __repr__(self) -> str:
        """Name the type. Two values can be mixed just when this is the same."""
        return f"{type(self).__name__}({', '.join(part.type for part in self.parts())})"


V = TypeVar("V", bound=Value)


def select(condition: Bool, yes: V | complex, no: V | complex) -> V:
    """Return `yes` where the condition holds and `no` elsewhere. Both are computed. One may be a Python number."""
    model = yes if isinstance(yes, Value) else no
    if not isinstance(model, Value):
        raise TypeError("select needs one value, to know the type of its result")
    return model.lift(yes)._chosen(condition, model.lift(no))


class Bool(Value):
    """A truth value. Its operators are selects, because Taichi's logical ones branch."""

    type = "u1"

    def __init__(self, expr: ir.Expr) -> None:
        self.expr = expr

    def parts(self) -> list[Int | Bool]:
        return [self]

    def rebuilt(self, parts: Iterator[ir.Expr]) -> Self:
        return type(self)(next(parts))

    def constant(self, number: Any) -> Self:
        return type(self)(ir.constant(bool(number), "u1"))

    def __and__(self, other: Bool) -> Bool:
        return select(self, other, False)

    def __or__(self, other: Bool) -> Bool:
        return select(self, True, other)

    def __xor__(self, other: Bool) -> Bool:
        return select(self, ~other, other)

    def __invert__(self) -> Bool:
        return select(self, self.constant(False), True)

    def to(self, type_: ir.Type) -> Int:
        """Return 1 or 0."""
        return select(self, integer(1, type_), 0)


_FOLDED: dict[str, Callable[[int, int], int]] = {
    "add": operator.add,
    "sub": operator.sub,
    "bit_and": operator.and_,
    "bit_or": operator.or_,
    "bit_xor": operator.xor,
    "mul": operator.mul,
    "bit_shl": lambda bits, count: bits << count % 64,
}
_KEPT_BY_ZERO = {"add", "sub", "bit_or", "bit_xor", "bit_shl", "bit_sar"}


class Int(Value):
    """An integer of type "i32", "u32", "i64" or "u64", whose arithmetic wraps.

    Narrower integers are computed in 32 bits, because Taichi gets several 8-bit operations wrong.
    """

    def __init__(self, expr: ir.Expr, type_: ir.Type, known: int | None = None) -> None:
        self.expr = expr
        self.type = type_
        self.known = known  # the bits, if constant. Folding them here is far quicker than in Taichi

    @property
    def width(self) -> int:
        return int(self.type[1:])

    @property
    def is_signed(self) -> bool:
        return self.type[0] == "i"

    def parts(self) -> list[Int | Bool]:
        return [self]

    def rebuilt(self, parts: Iterator[ir.Expr]) -> Self:
        return type(self)(next(parts), self.type)

    def constant(self, number: Any) -> Self:
        return type(self)(ir.constant(number, self.type), self.type, int(number) % (1 << self.width))

    def __repr__(self) -> str:
        return self.type

    def _chosen(self, condition: Bool, other: Self) -> Self:
        same = self is other or (self.known is not None and self.known == other.known)
        return self if same else super()._chosen(condition, other)

    def to(self, type_: ir.Type) -> Int:
        """Convert as C does: extend by this type's sign, or keep the low bits."""
        if type_ == self.type:
            return self
        if self.known is not None:
            negative = self.is_signed and self.known >> self.width - 1
            return integer(self.known - (negative << self.width), type_)
        if self.type == "i32" and type_[1:] == "64" and target.current().device != "cpu":
            # Mesa 22.3 takes `x < 0` to be false for any x that was sign-extended, so the extension is spelled out.
            return ((self.unsigned().to("u64") ^ 1 << 31) - (1 << 31)).to(type_)
        expr = self.expr
        if type_[0] == self.type[0]:
            # Go by way of the other signedness. Taichi would add a cast to the same type, which SPIRV-Cross writes
            # as brackets, and Metal's compiler reads `(ulong(uint(i))) * n` as a cast of `*n` to a function type.
            expr = ir.cast(expr, ("u" if self.is_signed else "i") + type_[1:])
        return Int(ir.cast(expr, type_), type_)

    def signed(self) -> Int:
        return self.to(f"i{self.width}")

    def unsigned(self) -> Int:
        return self.to(f"u{self.width}")

    def _compute(self, operation: str, other: Int | int) -> Int:
        that = self.lift(other)
        if self.known is not None and that.known is not None:
            if operation == "bit_sar" and not self.is_signed:
                return self.constant(self.known >> that.known)
            if operation in _FOLDED:
                return self.constant(_FOLDED[operation](self.known, that.known))
        if that.known == 0 and operation in _KEPT_BY_ZERO:
            return self
        return Int(ir.compute(operation, self.expr, that.expr), self.type)

    def _compare(self, operation: str, other: Int | int) -> Bool:
        return Bool(ir.compute(operation, self.expr, self.lift(other).expr))

    def _wrapping(self, operation: str, other: Int | int) -> Int:
        """Metal's source is C++, where signed overflow is undefined, so there the arithmetic is unsigned."""
        if self.is_signed and target.current().device != "cpu":
            return self.unsigned()._compute(operation, self.lift(other).unsigned()).signed()
        return self._compute(operation, other)

    def __add__(self, other: Int | int) -> Int:
        return self._wrapping("add", other)

    def __sub__(self, other: Int | int) -> Int:
        return self._wrapping("sub", other)

    def __rsub__(self, other: int) -> Int:
        return self.constant(other) - self

    def __mul__(self, other: Int | int) -> Int:
        return self._wrapping("mul", other)

    def __neg__(self) -> Int:
        return 0 - self  # SPIR-V cannot negate an unsigned integer

    def __abs__(self) -> Int:
        return select(self < 0, -self, self) if self.is_signed else self

    def __divmod__(self, other: Int | int) -> tuple[Int, Int]:
        """Divide, rounding toward zero. A zero divisor, or MIN by -1, kills a CPU process: replace it first."""
        quotient = self._compute("div", other)
        return quotient, self - quotient * other

    def __and__(self, other: Int | int) -> Int:
        return self._compute("bit_and", other)

    def __or__(self, other: Int | int) -> Int:
        return self._compute("bit_or", other)

    def __xor__(self, other: Int | int) -> Int:
        return self._compute("bit_xor", other)

    def __invert__(self) -> Int:
        return self ^ -1

    def __lshift__(self, count: Int | int) -> Int:
        """Shift by a count in [0, width); any other count gives an arbitrary result."""
        return self._compute("bit_shl", count.to(self.type) if isinstance(count, Int) else count)

    def __rshift__(self, count: Int | int) -> Int:
        """Shift by a count in [0, width), filling with the sign if the type has one."""
        return self._compute("bit_sar", count.to(self.type) if isinstance(count, Int) else count)

    __radd__ = __add__
    __rmul__ = __mul__

    def __eq__(self, other: Int | int) -> Bool:  # type: ignore[override]
        return self._compare("cmp_eq", other)

    def __ne__(self, other: Int | int) -> Bool:  # type: ignore[override]
        return self._compare("cmp_ne", other)

    def __lt__(self, other: Int | int) -> Bool:
        return self._compare("cmp_lt", other)

    def __le__(self, other: Int | int) -> Bool:
        return self._compare("cmp_le", other)

    def __gt__(self, other: Int | int) -> Bool:
        return self._compare("cmp_gt", other)

    def __ge__(self, other: Int | int) -> Bool:
        return self._compare("cmp_ge", other)

    def at_least(self, low: Int | int) -> Int:
        return select(self < low, low, self)

    def at_most(self, high: Int | int) -> Int:
        return select(self > high, high, self)

    def clamp(self, low: Int | int, high: Int | int) -> Int:
        return self.at_least(low).at_most(high)

    def pinned(self) -> Int:
        """Return this value in a form that a GPU's compiler knows nothing about: XORed with a run-time zero."""
        return self ^ Int(target.current().zero, "u32").to(self.type)

    def leading_zeros(self) -> Int:
        """Count the zero bits above the highest one, as an int32. Zero gives the width."""
        if self.width == 64:
            high = (self >> 32).to("u32")
            empty = high == 0
            return select(empty, self.to("u32"), high).leading_zeros() + (empty.to("i32") << 5)
        word = self.signed()  # on SPIR-V Taichi has only the signed instruction, which skips leading ones
        return select(word < 0, 0, Int(ir.compute("clz", word.expr), "i32"))


def integer(number: int, type_: ir.Type = "i32") -> Int:
    return Int(ir.constant(number, type_), type_, int(number) % (1 << int(type_[1:])))
