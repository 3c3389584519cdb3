"""Ops on whole tensors, which never fuse: each is one launch, or a call of a library on the host."""

import math
from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tiops._backends.gpu import faults
from tiops._backends.walk import Launch
from tiops._compiler.graph import Node, Spec
from tiops._compiler.launch_list import of_one_launch
from tiops._dispatch.kinds.elementwise import ASTYPE
from tiops._dispatch.op import Op, Plan, Signature
from tiops._dtypes import DType
from tiops._runtime.memory.allocation import allocate
from tiops._runtime.memory.limits import check_fits
from tiops._runtime.process.settings import quietly
from tiops._tensor import host
from tiops._tensor.tensor import Layout, Tensor, view


def write_nothing(*places: Any) -> None:
    """The launch for a result with nothing to compute. On a GPU, an input's fault still spoils it."""
    if isinstance(result := places[-1], tuple):
        for buffer, _ in places[:-1]:
            faults.pass_on(result[0], buffer)


def plan_conversion(op: str, layout: Layout, dtype: DType, *, copy: bool = False) -> tuple[Plan, Layout]:
    """Return a plan that brings one of an op's inputs to a dtype, and the layout that it then has."""
    if layout.dtype is dtype and not copy:
        return lambda inputs: inputs[0], layout
    check_fits(op, layout.device, dtype, math.prod(layout.shape))
    plan = ASTYPE.plan(layout.device, [layout], ASTYPE.infer([layout], dtype=dtype), dtype=dtype)
    return plan, Layout.dense(layout.device, dtype, layout.shape)


def launched(launch: Launch, inputs: Sequence[Tensor], *results: Layout) -> list[Tensor]:
    """Return new dense tensors, written by a launch that takes the places of some inputs and then theirs."""
    made = [view(allocate(x.device, x.dtype, math.prod(x.shape)), x) for x in results]
    launch(*[x._buffer.at(x._offset) for x in (*inputs, *made)])
    return made


@dataclass(frozen=True, eq=False, kw_only=True)
class ArrayOp(Op):
    """Its inputs are all tensors, and its results dense. Each method below takes the params too, by name."""

    @abstractmethod
    def signature(self, *layouts: Any, **params: Any) -> Signature:
        """Check the inputs' layouts."""

    def kernel(self, *layouts: Any, **params: Any) -> Launch | None:
        """Take the layouts of the inputs and then of the one result, and return a launch that takes their places."""
        return None

    def infer(self, specs: Sequence[Spec], **params: Any) -> Signature:
        return self.signature(*specs, **params)

    def plan_launch(self, node: Node) -> Launch | None:
        if self.multiple_results:
            return None
        if 0 in node.layout.shape:
            return write_nothing
        return self.kernel(*(var.layout for var in (*node.inputs, node.result)), **node.params)

    def plan(self, device: str, specs: Sequence[Spec], signature: Signature, **params: Any) -> Plan:
        node = self.node(device, specs, signature, params)
        launch = self.plan_launch(node)
        return of_one_launch(launch, [None] * len(specs), node.layout) if launch else self.plan_steps(node)

    def plan_steps(self, node: Node) -> Plan:
        """Plan a call that is not one launch."""
        raise NotImplementedError(f"{self.name} runs only as a kernel")


@dataclass(frozen=True, eq=False, kw_only=True)
class LibraryCall(ArrayOp):
    """Runs on the host, as LAPACK does, where it has no `kernels`.

    There it reads a GPU's tensors in place if it can, and copies its results.
    """

    rule: Callable[..., Signature]  # takes the op's name, the inputs' layouts and the params
    function: Callable[..., Any]  # takes the params, and arrays of the signature's dtypes, which it must not change
    # Takes the params and the layouts of inputs that are not empty, in the signature's dtypes. It gives None, or a
    # function from such tensors to dense results of their own. No tape or graph sees the ops that this may call.
    kernels: Callable[..., Callable[..., Any] | None] = lambda *layouts, **params: None

    def signature(self, *layouts: Any, **params: Any) -> Signature:
        return self.rule(self.name, *layouts, **params)

    def plan_launch(self, node: Node) -> None:
        """The library checks its inputs, even if there is nothing to compute."""

    def plan_steps(self, node: Node) -> Plan:
        given = [var.layout for var in node.inputs]
        if any(0 in x.shape for x in given):
            return self._plan_on_host(node)
        conversions = [*map(plan_conversion, [self.name] * len(given), given, node.dtypes)]
        if (run := self.kernels(*(layout for _, layout in conversions), **node.params)) is None:
            return self._plan_on_host(node)
        return lambda inputs: run(*[ready([x.detach()]) for (ready, _), x in zip(conversions, inputs, strict=True)])

    def _plan_on_host(self, node: Node) -> Plan:
        device, params, layouts = node.device, node.params, [var.layout for var in node.results]

        def run_on_host(inputs: Sequence[Any]) -> Any:
            arrays = [host.converted(host.to_array(x), dtype) for x, dtype in zip(inputs, node.dtypes, strict=True)]
            with quietly():
                found = self._call(*arrays, **params)
                results = [
                    host.from_result(self.name, host.converted(np.asarray(part), dtype).reshape(shape), device, arrays)
                    for part, (_, dtype, shape, _) in zip(found if self.outputs else [found], layouts, strict=True)
                ]
            return results if self.outputs else results[0]

        return run_on_host

    def _call(self, *arrays: Any, **params: Any) -> Any:
        try:
            return self.function(*arrays, **params)
        except np.linalg.LinAlgError as error:
            message = str(error)
            raise np.linalg.LinAlgError(f"{self.name}: {message[:1].lower()}{message[1:]}") from None
