"""Augmented assignment, such as `x += y`."""

from collections.abc import Callable
from functools import lru_cache, partial
from typing import cast

from tiops import _dtypes
from tiops._backends.gpu import faults
from tiops._compiler.graph import Spec
from tiops._dispatch import interpreters, literals
from tiops._dispatch.apply import apply
from tiops._dispatch.inputs import as_input
from tiops._dispatch.kinds.elementwise import COPY
from tiops._dispatch.kinds.inplace import InPlace
from tiops._dispatch.kinds.view import check_writable
from tiops._dispatch.op import Input, spec_of
from tiops._dispatch.symbols import Symbol
from tiops._dtypes import DType
from tiops._ops.elementwise import arithmetic, bitwise, division, powers
from tiops._ops.index.assignment import assign, in_dtype_of
from tiops._ops.index.masked import Masked
from tiops._ops.index.updates import is_taped
from tiops._runtime.memory.buffers import DeviceBuffer
from tiops._tensor.copies import overlaps
from tiops._tensor.placeholder import Placeholder
from tiops._tensor.tensor import Tensor, TensorLike
from tiops._tensor.views import root_of

_IN_PLACE = {
    function: InPlace(name=op.name, inputs=op.inputs, op=op)
    for function, op in [
        (arithmetic.add, arithmetic.ADD),
        (arithmetic.subtract, arithmetic.SUBTRACT),
        (arithmetic.multiply, arithmetic.MULTIPLY),
        (arithmetic.divide, arithmetic.DIVIDE),
        (division.floor_divide, division.FLOOR_DIVIDE),
        (division.remainder, division.REMAINDER),
        (powers.pow, powers.POW),
        (bitwise.bitwise_and, bitwise.BITWISE_AND),
        (bitwise.bitwise_or, bitwise.BITWISE_OR),
        (bitwise.bitwise_xor, bitwise.BITWISE_XOR),
        (bitwise.bitwise_left_shift, bitwise.BITWISE_LEFT_SHIFT),
        (bitwise.bitwise_right_shift, bitwise.BITWISE_RIGHT_SHIFT),
    ]
}
_SQUARE_IN_PLACE = InPlace(name="square", op=powers.SQUARE)


@lru_cache(maxsize=1024)
def _fits(op: InPlace, default_dtype: DType, specs: tuple[Spec, ...]) -> bool:
    return op.fits(specs)


def _update_in_one_launch(target: Tensor, function: Callable[..., Tensor], other: Input) -> bool:
    """Update a GPU tensor that no tape or graph follows, unless the result must be computed apart from it."""
    op, inputs, device = _IN_PLACE[function], [target, other], target._layout.device
    if isinstance(other, Tensor):
        if other._layout.device != device or isinstance(other._buffer, Placeholder):
            return False
        if other._buffer is target._buffer and (other._offset, other._layout) == (target._offset, target._layout):
            inputs.pop()
        elif overlaps(target, other):
            return False
    elif op.op is powers.POW and type(other) is int and other == 2 and target.dtype.kind != "b":  # as `pow` has it
        op, inputs = _SQUARE_IN_PLACE, [target]
    if not _fits(op, _dtypes.get_default_dtype(), tuple(map(spec_of, inputs))):  # type: ignore[arg-type]
        return False
    check_writable(f"in-place {function.__name__}", target)
    for item in inputs:
        faults.check(getattr(item, "_buffer", None))
    apply(op, *inputs)
    return True


def update(target: Tensor, op: Callable[[TensorLike, TensorLike], Tensor], other: TensorLike) -> Tensor:
    """Do `target = op(target, other)` in target's memory. An error leaves the target as it was."""
    if isinstance(target._buffer, Placeholder) and target._buffer.is_number:
        return op(target, other)
    if isinstance(target._buffer, Masked):
        result = in_dtype_of(f"in-place {op.__name__}", target, op(target, other))
        target._buffer.whole, target._tracked = target._buffer.spread(result), result._tracked
        return target
    eager = isinstance(target._buffer, DeviceBuffer) and not interpreters.is_tracing() and not isinstance(other, Symbol)
    if eager and op in _IN_PLACE and target.size and not is_taped(target, target, other):
        if isinstance(other, list | tuple):
            (other,) = literals.with_arrays(op.__name__, [other], target.dtype)
        other = as_input(op.__name__, other, target._layout.device)
        if _update_in_one_launch(target, op, other):
            return target
    lift = partial(interpreters.evaluator().lift, op.__name__)
    old, own = target, cast(Tensor, lift(target))
    if is_taped(own, lift(other) if isinstance(other, Tensor) else None):
        old = apply(COPY, target)  # the tape may need the values that are about to be overwritten
        if isinstance(other, Tensor) and other is not target and root_of(lift(other)) is root_of(own):  # type: ignore[type-var]
            other = apply(COPY, other)
    return assign(op.__name__, target, op(old, old if other is target else other))
