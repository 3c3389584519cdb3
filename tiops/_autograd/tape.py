"""Records each call that has a tracked input, keeping only what its gradient rules need."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, wraps
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np

from tiops import _dtypes
from tiops._core import host
from tiops._core.apply import Call, recorders
from tiops._core.op import Op, Rule
from tiops._core.tensor import Layout, Tensor
from tiops._dtypes import DType

_enabled: ContextVar[bool] = ContextVar("recording", default=True)
_outer: ContextVar[tuple[bool, ...]] = ContextVar("recording outside each no_grad", default=())

Function = TypeVar("Function", bound=Callable[..., Any])


@contextmanager
def recording(enabled: bool) -> Iterator[None]:
    token = _enabled.set(enabled)
    try:
        yield
    finally:
        _enabled.reset(token)


class no_grad:
    """Record nothing in this thread, for the length of a `with` block or of a function decorated with `@no_grad()`."""

    def __enter__(self) -> None:
        _outer.set((*_outer.get(), _enabled.get()))
        _enabled.set(False)

    def __exit__(self, *exception: object) -> None:
        *rest, enabled = _outer.get()
        _outer.set(tuple(rest))
        _enabled.set(enabled)

    def __call__(self, function: Function) -> Function:
        if inspect.isgeneratorfunction(function) or inspect.iscoroutinefunction(function):
            raise TypeError("no_grad: a generator or coroutine runs after its call returns; use `with` inside it")

        @wraps(function)
        def call(*arguments: Any, **keywords: Any) -> Any:
            with self:
                return function(*arguments, **keywords)

        return cast(Function, call)


class Saved(NamedTuple):
    tensor: Tensor  # detached, so that a node and its output make no cycle
    version: int
    dtype: DType  # to which the op converted it


class Edge(NamedTuple):
    """Leads from a node to one of its op's tracked inputs."""

    input: str
    layout: Layout
    source: "Node | Tensor"  # the node that made the input, or the input if it is a leaf


class Node:
    """One recorded call. `values` is None once a backward pass has freed it."""

    __slots__ = ("edges", "op", "values")

    def __init__(self, op: Op, edges: list[Edge], values: dict[str, Any]) -> None:
        self.op = op
        self.edges = edges
        self.values: dict[str, Any] | None = values


@cache
def parameters_of(rule: Rule) -> tuple[str, ...]:
    return tuple(inspect.signature(rule).parameters)


def _save(tensor: Tensor, dtype: DType) -> Saved:
    return Saved(tensor.detach(), tensor._buffer.version, dtype)


def _as_the_op_saw_it(number: Any, dtype: DType) -> Any:
    """Return a Python number, which takes the dtype of the rule's tensors. Round it if the op had a 16-bit float."""
    number = number.item() if isinstance(number, np.generic) else number
    if _dtypes.widened(dtype) is dtype:
        return number
    rounded = float(host.converted(np.array(float(number)), dtype))
    return number if rounded == number else rounded


def _record(call: Call, out: Tensor) -> None:
    op = call.op
    if not _enabled.get() or not _dtypes.is_inexact(out.dtype):
        return
    edges = [
        Edge(name, item._layout, item if item._node is None else item._node)
        for name, item in zip(op.inputs, call.inputs, strict=True)
        if isinstance(item, Tensor) and item._tracked and op.gradients.get(name, ...) is not None
    ]
    if not edges:
        return
    needed = {name for edge in edges if (rule := op.gradients.get(edge.input)) for name in parameters_of(rule)}
    values = dict(call.params)
    if "out" in needed and _dtypes.widened(out.dtype) is not out.dtype:
        needed = {*needed, *op.inputs} - {"out"}  # rounded to 16 bits it is too coarse, so backward computes it anew
    for slot, (name, item) in enumerate(zip(op.inputs, call.inputs, strict=True)):
        if name in needed and isinstance(item, Tensor):
            kept = host.from_array(op.name, host.to_array(item), "cpu", copy=True) if slot in call.borrowed else item
            values[name] = _save(kept, call.signature.dtypes[slot])
        elif name in needed:
            values[name] = _as_the_op_saw_it(item, call.signature.dtypes[slot])
    if "out" in needed:
        values["out"] = _save(out, out.dtype)
    out._tracked, out._node = True, Node(op, edges, values)


recorders.append(_record)
