"""For each dtype: how it is stored, what value a kernel computes with, and how other values convert to it."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cache

from tiops import _dtypes
from tiops._dtypes import DType
from tiops._runtime.codegen import intrinsics, ir
from tiops._scalar import target
from tiops._scalar.complexes import Complex
from tiops._scalar.double.soft import SoftFloat
from tiops._scalar.floats import Float, bits_of
from tiops._scalar.hardware import GuardedFloat, StrictFloat
from tiops._scalar.precision import BRAIN, DOUBLE, HALF, SINGLE, Precision, convert_bits, integer_to_bits
from tiops._scalar.values import Bool, Int, Value, integer, select

_HALF_SHIFT = SINGLE.fraction_bits - HALF.fraction_bits
_SMALLEST_NORMAL_HALF = 2.0 ** (1 - HALF.bias)


def float_from_bits(bits: Int) -> Float:
    """Return the float32 or float64 with these bits, in the arithmetic of the device being traced."""
    device = target.current().device
    if device == "cpu":
        return StrictFloat(bits)
    return GuardedFloat(bits) if bits.width == 32 or device == "cuda" else SoftFloat(bits)


def _pinned(value: Float) -> Float:
    """An integer float64 needs no pin, and stays unpacked for the arithmetic that follows."""
    return value.pinned_again() if isinstance(value, GuardedFloat) else value


class Format(ABC):
    """An element is `word_count` unsigned words of `word_bits` each, which kernels hold in at least 32 bits."""

    word_count = 1

    def __init__(self, dtype: DType) -> None:
        self.dtype = dtype
        self.word_bits = 8 * dtype.itemsize // self.word_count
        self.word = f"u{max(self.word_bits, 32)}"

    @abstractmethod
    def decode(self, words: Sequence[Int]) -> Value: ...

    @abstractmethod
    def encode(self, value: Value) -> list[Int]:
        """Round or wrap a value of the type that `decode` gives. Bits above `word_bits` may be set."""

    @abstractmethod
    def convert(self, value: Value) -> Value:
        """Convert any value, as `astype` does."""

    def reloaded(self, value: Value) -> Value:
        """Return a result as it would be after a store and a load, so that a fused op sees what an eager one does."""
        words = self.encode(value)
        return self.decode([word & (1 << self.word_bits) - 1 for word in words] if self.word_bits < 32 else words)

    def zero(self) -> Value:
        return self.decode([integer(0, self.word)] * self.word_count)


class BoolFormat(Format):
    def decode(self, words: Sequence[Int]) -> Bool:
        return words[0] != 0

    def encode(self, value: Value) -> list[Int]:
        assert isinstance(value, Bool)
        return [value.to(self.word)]

    def reloaded(self, value: Value) -> Value:
        return value

    def convert(self, value: Value) -> Bool:
        if isinstance(value, Float | Complex):
            return ~value.is_zero()
        assert isinstance(value, Int | Bool)
        return value if isinstance(value, Bool) else value != 0


class IntFormat(Format):
    def decode(self, words: Sequence[Int]) -> Int:
        (word,) = words
        if self.dtype.kind == "u":
            return word
        spare = word.width - self.word_bits
        return (word << spare).signed() >> spare if spare else word.signed()

    def encode(self, value: Value) -> list[Int]:
        assert isinstance(value, Int)
        return [value.to(self.word)]

    def convert(self, value: Value) -> Int:
        if isinstance(value, Complex):
            value = value.real
        if isinstance(value, Float):
            value = self._truncate(value)
        assert isinstance(value, Int | Bool)
        return self.decode([value.to(self.word) & (1 << self.word_bits) - 1])

    def _truncate(self, value: Float) -> Int:
        """Convert by way of the signed type that NumPy uses, so that -1.0 and 300.0 wrap into uint8 as there."""
        if self.dtype is _dtypes.uint64:
            return select(value.sign_bit(), value.truncated_to("i64").unsigned(), value.truncated_to("u64"))
        return value.truncated_to("i64" if self.dtype in (_dtypes.uint32, _dtypes.int64) else "i32")


class FloatFormat(Format):
    """float32 and float64."""

    def __init__(self, dtype: DType, precision: Precision) -> None:
        super().__init__(dtype)
        self.precision = precision

    def decode(self, words: Sequence[Int]) -> Float:
        return float_from_bits(words[0])

    def encode(self, value: Value) -> list[Int]:
        assert isinstance(value, Float)
        return [value.bits]

    def reloaded(self, value: Value) -> Float:
        value = super().reloaded(value) if self.word_bits == 16 else value
        assert isinstance(value, Float)
        return _pinned(value)

    def convert(self, value: Value) -> Float:
        if isinstance(value, Complex):
            value = value.real
        if isinstance(value, Float):
            return self._convert_float(value)
        assert isinstance(value, Int | Bool)
        # The compiler may know an integer, as that of `n - n`, and would then take 0 * x for 0.
        return _pinned(self._convert_integer(value.to("i32") if isinstance(value, Bool) else value))

    def _convert_float(self, value: Float) -> Float:
        if value.precision is self.precision:
            return value
        if isinstance(value, StrictFloat):
            model = StrictFloat(integer(0, self.word))
            return model.from_native(ir.cast(value.native, model.type))
        return self.decode([convert_bits(value.bits, value.precision, self.precision)])

    def _convert_integer(self, value: Int) -> Float:
        model = float_from_bits(integer(0, self.word))
        if isinstance(model, GuardedFloat):
            return self.decode([integer_to_bits(value, self.precision)])  # a GPU may round toward zero
        return model.from_integer(value)


class ShortFloatFormat(FloatFormat):
    """float16 and bfloat16: stored in 16 bits, computed in float32, and rounded once."""

    def _convert_float(self, value: Float) -> Float:
        if value.precision is SINGLE:
            return self.decode(self.encode(value))
        return self.decode([convert_bits(value.bits, value.precision, self.precision)])

    def _convert_integer(self, value: Int) -> Float:
        return self.decode([integer_to_bits(value, self.precision)])


def _converts_halves() -> bool:
    return target.current().device == "cpu" and intrinsics.CONVERTS_HALVES


class HalfFormat(ShortFloatFormat):
    """A GPU's own casts are not used: Vulkan's may be missing, round toward zero, or flush subnormals."""

    def decode(self, words: Sequence[Int]) -> Float:
        (word,) = words
        if _converts_halves():
            half = ir.bit_cast(ir.cast(word.expr, "u16"), "f16")
            # Pinned, or LLVM would go on in float16 where it can, which x86 does one element at a time.
            return StrictFloat(StrictFloat(word).from_native(ir.cast(half, "f32")).bits.pinned())
        magnitude = word & HALF.sign - 1
        rebias = SINGLE.bias - HALF.bias << SINGLE.fraction_bits  # twice that fills the exponent field
        normal = (magnitude << _HALF_SHIFT) + select(magnitude < HALF.infinity, word.constant(rebias), 2 * rebias)
        # A subnormal has the exponent of the smallest normal number, without its leading one.
        subnormal = float_from_bits(normal + SINGLE.smallest_normal) - _SMALLEST_NORMAL_HALF
        bits = select(magnitude < HALF.smallest_normal, subnormal.bits, normal)
        return float_from_bits(bits + ((word & HALF.sign) << 16))

    def encode(self, value: Value) -> list[Int]:
        assert isinstance(value, Float)
        if isinstance(value, StrictFloat) and _converts_halves():
            number = select(value.is_nan(), value.constant(math.nan).with_sign_of(value), value)
            return [Int(ir.cast(ir.bit_cast(ir.cast(value.lift(number).native, "f16"), "u16"), "u32"), "u32")]
        size = abs(value).within(2.0 ** (HALF.bias + 1))
        lowest = bits_of(_SMALLEST_NORMAL_HALF, SINGLE)
        binade = (size.bits & SINGLE.infinity).at_least(lowest)
        # The shifter's last place is the float16's, so the sum's low 16 bits gain the rounded significand.
        # They start with what takes float32's exponent field to float16's.
        shifter = binade + ((_HALF_SHIFT << SINGLE.fraction_bits) + -(lowest >> _HALF_SHIFT) % 2**HALF.width)
        bits = select(value.is_nan(), HALF.nan, (binade >> _HALF_SHIFT) + (size + size.with_bits(shifter)).bits)
        return [bits | value.bits >> 16 & HALF.sign]


class BrainFormat(ShortFloatFormat):
    def decode(self, words: Sequence[Int]) -> Float:
        return float_from_bits(words[0] << 16)

    def encode(self, value: Value) -> list[Int]:
        assert isinstance(value, Float)
        high = value.bits >> 16
        return [select(value.is_nan(), high | BRAIN.nan, (value.bits + 0x7FFF + (high & 1)) >> 16)]


class ComplexFormat(Format):
    word_count = 2

    def __init__(self, dtype: DType) -> None:
        super().__init__(dtype)
        self.part = float_format(_dtypes.real_of(dtype))

    def decode(self, words: Sequence[Int]) -> Complex:
        return Complex(*map(float_from_bits, words))

    def encode(self, value: Value) -> list[Int]:
        assert isinstance(value, Complex)
        return [value.real.bits, value.imag.bits]

    def reloaded(self, value: Value) -> Complex:
        assert isinstance(value, Complex)
        return Complex(self.part.reloaded(value.real), self.part.reloaded(value.imag))

    def convert(self, value: Value) -> Complex:
        real = self.part.convert(value)
        return Complex(real, self.part.convert(value.imag) if isinstance(value, Complex) else real.constant(0.0))


@cache
def float_format(dtype: DType) -> FloatFormat:
    if dtype.itemsize > 2:
        return FloatFormat(dtype, SINGLE if dtype == _dtypes.float32 else DOUBLE)
    return HalfFormat(dtype, HALF) if dtype == _dtypes.float16 else BrainFormat(dtype, BRAIN)


@cache
def format_of(dtype: DType) -> Format:
    kind = _dtypes.kind(dtype)
    if kind == "f":
        return float_format(dtype)
    return BoolFormat(dtype) if kind == "b" else ComplexFormat(dtype) if kind == "c" else IntFormat(dtype)


def converted_like(model: Float, value: Value) -> Float:
    """Convert a value to the precision of another."""
    return float_format(_dtypes.float32 if model.precision is SINGLE else _dtypes.float64).convert(value)
