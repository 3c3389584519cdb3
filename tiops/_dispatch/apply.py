"""The one point that every op call goes through."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from tiops import _dtypes
from tiops._compiler.graph import SCALAR_TYPES, ScalarType
from tiops._dispatch import interpreters, literals
from tiops._dispatch.inputs import as_input, device_of, from_array
from tiops._dispatch.interpreters import EAGER, Call, is_tracing
from tiops._dispatch.kinds.elementwise import ASTYPE, FULL, Elementwise
from tiops._dispatch.kinds.move import Move
from tiops._dispatch.op import Op, spec_of
from tiops._dispatch.symbols import Symbol
from tiops._dtypes import DTypeLike
from tiops._runtime import plans
from tiops._runtime.devices import can_mix, get_device
from tiops._runtime.process.fenv import TINY, exactly
from tiops._runtime.profiling import profiles
from tiops._tensor import host
from tiops._tensor.placeholder import Placeholder
from tiops._tensor.tensor import Tensor

T = TypeVar("T")

_READY = {Tensor, *SCALAR_TYPES}
_stack, _known_plan = interpreters.stack.get, plans.recent.get


class Deferred(Placeholder):
    """Stands for a value that no evaluator can lift, and so takes the calls on it itself."""

    __slots__ = ()

    def apply(self, op: Op, inputs: Sequence[Any], params: dict[str, Any]) -> Tensor:
        raise NotImplementedError


def apply(op: Op, *inputs: Any, device: str | None = None, **params: Any) -> Tensor:
    """Run an op on tensors, scalars or anything that converts to an array. The params must be hashable.

    It runs on `device`, or else where its tensors are, or else on the default device.
    """
    # What `apply_all` would do for an eager call that has a plan, since a small call's time is all spent in Python.
    stack = _stack()
    if stack[-2] is EAGER and TINY + TINY and not profiles:
        key: tuple[object, ...] = op, _dtypes.default
        layout: Any = None
        tracked = False
        for item in inputs:
            if type(item) is Tensor:
                key += (layout := item._layout,)
                tracked = tracked or item._tracked
            else:
                key += (type(item),)
        if layout is None or (device and device != layout[0]):
            key += (device := device or get_device(),)
        if known := _known_plan((*key, *params.items()) if params else key):
            try:
                out: Tensor = known[0](inputs)
            except MemoryError:
                pass
            else:
                if tracked:
                    stack[-1].record(Call(op, inputs, params, device or layout[0]), known[1], (out,))
                return out
    return apply_all(op, *inputs, device=device, **params)[0]


def operator_for(
    op: Op, otherwise: Callable[[Tensor, Any], Tensor], *, reflected: bool = False, but: object = None
) -> Any:
    """Return a method that is `apply` of two inputs, unrolled, where that has a plan and nothing is tracked.

    It leaves to the other function any other call, and numbers of the type `but`.
    """

    def method(x: Tensor, y: Any) -> Any:
        kind: object = type(y)
        if kind is Tensor:
            kind = None if y._tracked else y._layout
        elif kind is but:
            kind = None
        key = (op, _dtypes.default, kind, x._layout) if reflected else (op, _dtypes.default, x._layout, kind)
        if not x._tracked and _stack()[-2] is EAGER and TINY + TINY and not profiles and (known := _known_plan(key)):
            try:
                return known[0]((y, x) if reflected else (x, y))
            except MemoryError:
                pass
        return otherwise(x, y)

    return method


def unary_for(op: Op, otherwise: Callable[..., Any]) -> Any:
    """As `operator_for`, for a function of one input. It leaves to the other a call that has more arguments."""

    def function(x: Any, *more: Any, **options: Any) -> Any:
        if more or options:
            return otherwise(x, *more, **options)
        is_plain = type(x) is Tensor and not x._tracked and _stack()[-2] is EAGER and TINY + TINY and not profiles
        if is_plain and (known := _known_plan((op, _dtypes.default, x._layout))):
            try:
                return known[0]((x,))
            except MemoryError:
                pass
        return apply(op, x)

    return function


def apply_all(op: Op, *inputs: Any, device: str | None = None, **params: Any) -> Sequence[Tensor]:
    """As `apply`, but return all of the op's results."""
    if not TINY + TINY:
        return exactly(apply_all, op, *inputs, device=device, **params)
    *below, top = _stack()
    evaluator, device = below[-1], below[-1].device or device or device_of(inputs)
    if not _READY.issuperset(map(type, inputs)):
        if any(isinstance(item, list | tuple) for item in inputs):
            return _apply_to_lists(op, inputs, device, params)
        inputs = tuple([as_input(op.name, item, device) for item in inputs])
    for item in inputs if evaluator is not EAGER else ():
        if type(item) is Tensor and isinstance(item._buffer, Deferred):
            return [item._buffer.apply(op, inputs, params)]
    ready = [evaluator.lift(op.name, colocated(op.name, item, device)) for item in inputs]
    return top.process(Call(op, ready, params, device), below)[0]  # type: ignore[no-any-return]


MOVE = Move(name="to", gradients={"x": lambda g, device: moved(g, device)})


def moved(x: Tensor, device: str) -> Tensor:
    return x if device == x._layout.device or interpreters.evaluator().device else apply(MOVE, x, to=device)


def colocated(op: str, item: T, device: str) -> T:
    """Return an input for a call on a device. A tensor is copied between the CPU and a GPU that shares its memory.

    The copy is an op, so the tape, a graph and `vmap` need know nothing of calls that mix devices.
    """
    if not isinstance(item, Tensor) or (own := item._layout.device) == device or interpreters.evaluator().device:
        return item
    if not can_mix(own, device):
        raise ValueError(f"{op}: the tensors are on two devices, '{device}' and '{own}'; move one with .to(device)")
    return apply(MOVE, item, to=device)  # type: ignore[return-value]


def promote_device(x: Tensor, *others: object) -> Tensor:
    """Return a function's main input where the call runs, before the function brings the others to its device."""
    return moved(x, device_of((x, *others)))


def _apply_to_lists(op: Op, inputs: Sequence[Any], device: str, params: dict[str, Any]) -> Sequence[Tensor]:
    """An elementwise op reads the floats of a list as it would read a single one, and gives the same dtype."""
    dtypes, dtype = literals.dtypes_of(op.name, inputs), None
    if isinstance(op, Elementwise):
        types = [literals.type_of(op.name, item) for item in inputs]
        wanted, dtype = op.infer([*map(ScalarType, types)], **params)[:2]
        dtypes = [chosen if literals.is_float(own) else None for own, chosen in zip(types, wanted, strict=True)]
    ready = [
        host.as_array(op.name, item, chosen, device) if isinstance(item, list | tuple) else item
        for item, chosen in zip(inputs, dtypes, strict=True)
    ]
    results = apply_all(op, *ready, device=device, **params)
    return [out if dtype is None or out.dtype is dtype else apply(ASTYPE, out, dtype=dtype) for out in results]


def as_tensor(op: str, item: Any, bound_for: DTypeLike | None = None) -> Tensor:
    """Python floats that the caller will convert to a dtype keep their digits until then."""
    if isinstance(item, Tensor):
        return item
    dtype = None if bound_for is None else literals.exact_dtype(op, item)
    if isinstance(item, Symbol):
        return apply(FULL, item, shape=(), dtype=_dtypes.promote(op, [spec_of(item).dtype]) if dtype is None else dtype)
    device = get_device()
    return from_array(op, host.as_array(op, item, dtype, device), device, copy=is_tracing())
