"""Ops that apply a scalar function at every element of their broadcast inputs."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

from tiops import _dtypes, _shapes
from tiops._backends.map import plan_map
from tiops._backends.walk import Launch, Operand
from tiops._compiler.graph import Graph, Spec
from tiops._compiler.launch_list import of_one_launch
from tiops._compiler.primitives import Pointwise
from tiops._compiler.scalar_function import GraphFunction, scalar_input, scalar_node
from tiops._dispatch import promotion
from tiops._dispatch.op import Op, Plan, Signature
from tiops._dtypes import DType
from tiops._runtime.memory.allocation import allocate
from tiops._scalar.formats import format_of
from tiops._scalar.values import Int, Value
from tiops._shapes import Shape
from tiops._tensor import host
from tiops._tensor.tensor import Layout, Tensor, view

ANY = "biufc"
NUMBERS = "iufc"
REALS = "iuf"


@dataclass(frozen=True, eq=False, kw_only=True)
class Elementwise(Op, Pointwise):
    # The scalar function for each group of kinds (NumPy's letters), chosen by the last input's converted dtype.
    scalar: Mapping[str, Callable[..., Value]]
    promote: promotion.DTypeRule = promotion.same
    # For a function of the stored bits: `scalar` gets the output's Format first.
    on_format: bool = False
    may_fault: str = ""  # the kinds of output for which `scalar` calls `require`
    in_fours: bool = False
    fills: bool = False

    def infer(self, specs: Sequence[Spec], *, shape: Shape | None = None, **params: Any) -> Signature:
        """A `shape` is that of the output; the inputs must broadcast to it."""
        dtypes, dtype = self.promote(self.name, [spec.dtype for spec in specs], **params)
        self.function_for(dtypes[-1] if dtypes else dtype)
        common = _shapes.broadcast(self.name, [spec.shape for spec in specs])
        if shape is not None:
            _shapes.check_broadcasts_to(self.name, common, shape)
        return Signature(dtypes, dtype, common if shape is None else shape)

    def function_for(self, dtype: DType) -> Callable[..., Value]:
        for kinds, function in self.scalar.items():
            if _dtypes.kind(dtype) in kinds:
                return function
        allowed = ", ".join(name for kind, name in _dtypes.KIND_NAMES.items() if kind in "".join(self.scalar))
        raise TypeError(f"{self.name}: unsupported dtype {dtype}; it takes these kinds: {allowed}")

    def trace(self, index: Int, values: list[Value], dtypes: Sequence[DType], dtype: DType) -> Value:
        function, values = self.function_for(dtypes[-1]), [value.apart(at) for at, value in enumerate(values)]
        result = function(format_of(dtype), *values) if self.on_format else function(*values)
        narrows = _dtypes.is_inexact(dtype) and _dtypes.real_of(dtypes[-1]) is _dtypes.float64 is not _dtypes.real_of(
            dtype
        )
        return format_of(dtype).convert(result) if narrows else result

    def plan(self, device: str, specs: Sequence[Spec], signature: Signature, **params: Any) -> Plan:
        dtypes, dtype, shape, _ = signature
        out = Layout.dense(device, dtype, shape)
        if 0 in shape:
            return lambda inputs: self._run_on_nothing(inputs, dtypes, out)
        operands: list[Operand] = []
        packers: list[Callable[[Any], bytes] | None] = []
        for spec, wanted in zip(specs, dtypes, strict=True):
            if isinstance(spec, Layout):
                operands.append(Operand(spec.dtype, _shapes.broadcast_strides(*spec[2:], shape)))
                packers.append(None)
            else:
                operands.append(Operand(wanted, None))
                packers.append(host.packer(self.name, spec.dtype, wanted))  # type: ignore[arg-type]
        return of_one_launch(self._launch(operands, dtypes, out), packers, out)

    def _launch(self, operands: Sequence[Operand], dtypes: tuple[DType, ...], out: Layout) -> Launch:
        device, dtype, shape, strides = out
        function = function_of(self, tuple([o.dtype for o in operands]), range(len(operands)), dtypes, dtype, dtype)
        return plan_map(device, function, shape, operands, [Operand(dtype, strides)], self.in_fours)

    def _run_on_nothing(self, inputs: Sequence[Any], dtypes: Sequence[DType], layout: Layout) -> Tensor:
        host.check_integers(self.name, inputs, dtypes)
        return view(allocate(layout.device, layout.dtype, 0), layout)


@lru_cache(maxsize=1024)
def function_of(
    op: Elementwise,
    loaded: tuple[Any, ...],
    order: Sequence[int],
    dtypes: tuple[DType, ...],
    dtype: DType,
    stored: DType,
) -> GraphFunction:
    """Return a kernel's scalar function for one op, which takes what is loaded in some order. All shapes share it."""
    given = [*map(scalar_input, loaded)]
    result = scalar_node(op, [given[at] for at in order[: len(dtypes)]], dtypes, dtype)
    if stored is not dtype:
        result = scalar_node(ASTYPE, result.results, (stored,), stored)
    return GraphFunction(Graph(given, result.results))


def identity(x: Any) -> Any:
    return x


COPY = Elementwise(name="copy", scalar={ANY: identity}, gradients={"x": lambda g: g})
ASTYPE = replace(COPY, name="astype", promote=promotion.to_dtype)
FULL = replace(ASTYPE, name="full", fills=True)
