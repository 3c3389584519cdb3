"""The record of an op. Each kind of op is a subclass, which knows its shape rule and how to run."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from tiops._compiler.graph import SCALAR_TYPES, Node, Spec, Var, parameter
from tiops._compiler.primitives import Primitive
from tiops._dispatch.symbols import Symbol, example_of
from tiops._dtypes import DType
from tiops._runtime.memory.limits import check_addressable
from tiops._shapes import Shape
from tiops._tensor.copies import dense_copy
from tiops._tensor.tensor import Layout, Tensor

Scalar: TypeAlias = bool | int | float | complex | np.generic
Input: TypeAlias = Tensor | Scalar | Symbol
Plan: TypeAlias = Callable[[Sequence[Any]], Any]  # gives a tensor, or with `multiple_results` a list of them

# The gradient of one input, written in tiops ops. Its parameters are passed by name: `g`, the gradient of the
# output; `out`; any input; any parameter of the op; and `shape` and `device`, the input's own. The tape keeps
# only what a rule names, and then undoes broadcasting and promotion. An op with several `outputs` has their names
# for `out`, and its `g` is a list, with None for a result that no gradient reaches. A decomposition's
# rule may take a `probe` (`_ops/linalg/ties.py`).
Rule: TypeAlias = Callable[..., Tensor]


class Signature(NamedTuple):
    dtypes: tuple[DType, ...]  # to which the inputs are converted first
    dtype: DType  # of the result
    shape: Shape
    others: tuple[tuple[DType, Shape], ...] = ()  # of any further results, which are dense


@dataclass(frozen=True, eq=False, kw_only=True)
class Op(Primitive, ABC):
    name: str
    inputs: tuple[str, ...] = ("x",)
    outputs: tuple[str, ...] = ()  # the names of its results, if it has several
    # By input name. None means that no gradient flows there; a missing name, that asking for one is an error.
    gradients: Mapping[str, Rule | None] = field(default_factory=dict)
    waits: bool = False  # whether an eager call on a GPU waits for its kernels' checks, to raise at the call

    def __post_init__(self) -> None:
        object.__setattr__(self, "multiple_results", bool(self.outputs))

    @abstractmethod
    def infer(self, specs: Sequence[Spec], **params: Any) -> Signature:
        """Check the inputs and return the signature, without touching any data."""

    def layout(self, device: str, specs: Sequence[Spec], signature: Signature, **params: Any) -> Layout:
        """Return the output's layout. A graph plans what follows by it."""
        return Layout.dense(device, signature.dtype, signature.shape)

    @abstractmethod
    def plan(self, device: str, specs: Sequence[Spec], signature: Signature, **params: Any) -> Plan:
        """Return a function that runs the op on any inputs that have these specs."""

    def node(
        self,
        device: str,
        specs: Sequence[Spec],
        signature: Signature,
        params: Mapping[str, Any],
        inputs: Iterable[Var] | None = None,
    ) -> Node:
        """Return a call as a graph has it, by default on new parameters."""
        first = self.layout(device, specs, signature, **params)
        layouts = first, *(Layout.dense(device, *other) for other in signature.others)
        return Node(self, inputs or map(parameter, specs), layouts, signature.dtypes, params, device)

    def plan_node(self, node: Node) -> Callable[..., Any]:
        layouts = [var.layout for var in node.results]
        first, *others = (layout[1:3] for layout in layouts)
        signature = Signature(node.dtypes, *first, tuple(others))
        plan = self.plan(node.device, [var.spec for var in node.inputs], signature, **node.params)

        def laid_out(out: Tensor, layout: Layout = layouts[0]) -> Tensor:
            return out if out._layout == layout else dense_copy(out)  # later kernels rely on the strides

        if self.multiple_results:
            return lambda *inputs: [*map(laid_out, plan(inputs), layouts)]
        return lambda *inputs: laid_out(plan(inputs))


def spec_of(item: Input) -> Spec:
    return item._layout if isinstance(item, Tensor) else SCALAR_TYPES[type(example_of(item))]


def check_call(op: Op, device: str, specs: Sequence[Spec], params: Mapping[str, Any]) -> Signature:
    signature = op.infer(specs, **params)
    for dtype, shape in signature[1:3], *signature.others:
        check_addressable(op.name, device, dtype, math.prod(shape))
    return signature
