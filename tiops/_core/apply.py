"""The one point that every op call goes through."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple, Protocol

import numpy as np

from tiops import _dtypes
from tiops._core import foreign, host, literals, tracing
from tiops._core.elementwise import ASTYPE, FULL, Elementwise
from tiops._core.op import Input, Op, Plan, ScalarType, Signature, Spec
from tiops._core.placeholder import Placeholder
from tiops._core.tensor import Layout, Tensor
from tiops._core.views import View
from tiops._dtypes import DTypeLike
from tiops._errors import TraceError
from tiops._runtime import engine, host_pool
from tiops._runtime.buffers import check_addressable, check_fits
from tiops._runtime.devices import get_device
from tiops._runtime.fenv import TINY, exactly
from tiops._runtime.locks import Recent
from tiops._runtime.profiling import profiles, section
from tiops._symbols import Symbol, example_of

_SCALAR_TYPES: dict[type, ScalarType] = {
    **{weak: ScalarType(weak) for weak in (bool, int, float, complex)},
    **{dtype.type: ScalarType(dtype) for dtype in _dtypes.ALL},
}


class Call(NamedTuple):
    op: Op
    inputs: Sequence[Input]
    params: dict[str, Any]
    signature: Signature


class Recorder(Protocol):
    """Is told of each call that has a tracked input. The tape is one."""

    def __call__(self, call: Call, out: Tensor) -> None: ...


_tracer = tracing.current.get
recorders: list[Recorder] = []
_plans: Recent[tuple[object, ...], tuple[Plan, Signature]] = Recent(4096)
engine.on_stop.append(_plans.clear)


def apply(op: Op, *inputs: Any, device: str | None = None, **params: Any) -> Tensor:
    """Run an op on tensors, scalars or anything that converts to an array. The params must be hashable.

    It runs on `device`, or else where its tensors are, or else on the default device.
    """
    if not TINY + TINY:
        return exactly(apply, op, *inputs, device=device, **params)
    if (tracer := _tracer()) is not None:
        return _trace(tracer, op, inputs, device or device_of(inputs), params)
    key: list[object] = [op, _dtypes.get_default_dtype(), device]
    found, tracked = device, False
    for item in inputs:
        kind = type(item)
        if kind is Tensor:
            key.append(item._layout)
            found = found or item._layout[0]
            tracked |= item._tracked
        elif kind in _SCALAR_TYPES:
            key.append(kind)
        else:
            return _apply_to_data(op, inputs, device or device_of(inputs), params)
    if found is None:
        key.append(found := get_device())
    if params:
        key += params.items()
    plan, signature = _plans.get(tuple(key)) or _new_plan(tuple(key), op, found, inputs, params)
    try:
        out = section(op.name, plan, inputs) if profiles else plan(inputs)
    except engine.Stopped:
        return apply(op, *inputs, device=device, **params)
    except MemoryError as error:
        return host_pool.retry(op.name, error, partial(apply, op, *inputs, device=device, **params))
    if tracked:
        _record(Call(op, inputs, params, signature), out)
    return out


def _record(call: Call, out: Tensor) -> None:
    for recorder in recorders:
        recorder(call, out)


def _trace(tracer: tracing.Tracer, op: Op, inputs: Sequence[Any], device: str, params: dict[str, Any]) -> Tensor:
    if any(isinstance(item, list | tuple) for item in inputs):
        return _apply_to_lists(op, inputs, device, params)
    ready = [tracer.lift(op.name, item, device) for item in inputs]
    out, signature = tracer.add(op, ready, device, params)
    for item, dtype in zip(ready, signature.dtypes, strict=True):
        if isinstance(item, int):
            host.scalar_bytes(op.name, item, dtype)  # raises now if it does not fit
    if any(isinstance(item, Tensor) and item._tracked for item in ready):
        _record(Call(op, ready, params, signature), out)
    return out


def _apply_to_data(op: Op, inputs: Sequence[Any], device: str, params: dict[str, Any]) -> Tensor:
    if any(isinstance(item, Symbol) for item in inputs):
        raise TraceError(f"{op.name}: a traced number was kept after its trace had ended; return it instead")
    if any(isinstance(item, list | tuple) for item in inputs):
        return _apply_to_lists(op, inputs, device, params)
    ready = [as_input(op.name, item, device) for item in inputs]
    out = apply(op, *(item.detach() if isinstance(item, Tensor) else item for item in ready), device=device, **params)
    if any(isinstance(item, Tensor) and item._tracked for item in ready):
        _record(Call(op, ready, params, op.infer([spec_of(item) for item in ready], **params)), out)
    return out


def _apply_to_lists(op: Op, inputs: Sequence[Any], device: str, params: dict[str, Any]) -> Tensor:
    """An elementwise op reads the floats of a list as it would read a single one, and gives the same dtype."""
    dtypes, dtype = literals.dtypes_of(op.name, inputs), None
    if isinstance(op, Elementwise):
        types = [literals.type_of(op.name, item) for item in inputs]
        wanted, dtype, _ = op.infer([*map(ScalarType, types)], **params)
        dtypes = [chosen if literals.is_float(own) else None for own, chosen in zip(types, wanted, strict=True)]
    ready = [
        host.as_array(op.name, item, chosen, device) if isinstance(item, list | tuple) else item
        for item, chosen in zip(inputs, dtypes, strict=True)
    ]
    out = apply(op, *ready, device=device, **params)
    return out if dtype is None or out.dtype is dtype else apply(ASTYPE, out, dtype=dtype)


def device_of(inputs: Sequence[object]) -> str:
    """Return the device on which a call runs: that of its tensors, or else the default."""
    return next((item._layout.device for item in inputs if isinstance(item, Tensor)), None) or get_device()


def as_input(op: str, item: Any, device: str, *, copy: bool = False) -> Input:
    """Return a tensor or a scalar as it is, and other data as a tensor on a device."""
    if isinstance(item, Tensor | Symbol) or type(item) in _SCALAR_TYPES:
        return item  # type: ignore[no-any-return]
    if isinstance(item, np.generic):
        return foreign.dtype_of(op, np.asarray(item)).type(item)  # type: ignore[no-any-return]
    if isinstance(item, int | float | complex):  # a subclass, such as an IntEnum
        return int(item) if isinstance(item, int) else float(item) if isinstance(item, float) else complex(item)
    return host.from_array(op, host.as_array(op, item, device=device), device, copy=copy)


def as_tensor(op: str, item: Any, bound_for: DTypeLike | None = None) -> Tensor:
    """Python floats that the caller will convert to a dtype keep their digits until then."""
    if isinstance(item, Tensor):
        return item
    dtype = None if bound_for is None else literals.exact_dtype(op, item)
    if isinstance(item, Symbol):
        return apply(FULL, item, shape=(), dtype=_dtypes.promote(op, [spec_of(item).dtype]) if dtype is None else dtype)
    device = get_device()
    return host.from_array(op, host.as_array(op, item, dtype, device), device, copy=_tracer() is not None)


def spec_of(item: Input) -> Spec:
    return item._layout if isinstance(item, Tensor) else _SCALAR_TYPES[type(example_of(item))]


def check_call(op: Op, device: str, specs: Sequence[Spec], params: dict[str, Any]) -> Signature:
    devices = dict.fromkeys([device, *(spec.device for spec in specs if isinstance(spec, Layout))])
    if len(devices) > 1:
        names = " and ".join(map(repr, devices))
        raise ValueError(f"{op.name}: the tensors are on two devices, {names}; move one with .to(device)")
    signature = op.infer(specs, **params)
    check_addressable(op.name, device, signature.dtype, math.prod(signature.shape))
    return signature


def check_room(op: Op, device: str, signature: Signature) -> None:
    """Raise unless a device can hold a call's result."""
    if not isinstance(op, View):
        check_fits(op.name, device, signature.dtype, math.prod(signature.shape))


def _new_plan(
    key: tuple[object, ...], op: Op, device: str, inputs: Sequence[Input], params: dict[str, Any]
) -> tuple[Plan, Signature]:
    for item in inputs:
        if isinstance(item, Tensor) and isinstance(item._buffer, Placeholder):
            raise TraceError(item._buffer.owner.unreadable())
    specs = [spec_of(item) for item in inputs]
    signature = check_call(op, device, specs, params)
    check_room(op, device, signature)
    with engine.lock:
        return _plans.add(key, (op.plan(device, specs, signature, **params), signature))
