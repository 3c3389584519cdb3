"""Ops on whole tensors, which never fuse: each is one launch, or a call of a library on the host."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tiops._backends.gpu import faults
from tiops._backends.walk import Launch
from tiops._compiler.graph import Node, Spec
from tiops._compiler.pipeline import compile_node
from tiops._dispatch.op import Op, Plan, Signature
from tiops._runtime.engine import runs_kernels
from tiops._runtime.process.settings import quietly
from tiops._tensor import host


def write_nothing(*places: Any) -> None:
    """The launch for a result with nothing to compute. On a GPU, an input's fault still spoils it."""
    for place in places[:-1]:
        if isinstance(place, tuple):
            faults.pass_on(places[-1][0], place[0])


@dataclass(frozen=True, eq=False, kw_only=True)
class ArrayOp(Op):
    """Its inputs are all tensors, and its results dense. Each method below takes the params too, by name."""

    @abstractmethod
    def signature(self, *layouts: Any, **params: Any) -> Signature:
        """Check the inputs' layouts."""

    def kernel(self, *layouts: Any, **params: Any) -> Launch | None:
        """Take the layouts of the inputs and then of the results, and return a launch that takes their places."""
        return None

    def on_host(self, *arrays: Any, **params: Any) -> Any:
        """Serve where there is no kernel. The arrays have the signature's dtypes, and must not be changed."""
        raise NotImplementedError(f"{self.name} runs only as a kernel")

    def infer(self, specs: Sequence[Spec], **params: Any) -> Signature:
        return self.signature(*specs, **params)

    def plan_launch(self, node: Node) -> Launch | None:
        if not runs_kernels(node.device):
            return None
        return self.kernel(*(var.layout for var in (*node.inputs, *node.results)), **node.params)

    def plan(self, device: str, specs: Sequence[Spec], signature: Signature, **params: Any) -> Plan:
        node = self.node(device, specs, signature, params)
        layouts = [var.layout for var in node.results]

        def run_on_host(inputs: Sequence[Any]) -> Any:
            arrays = [host.converted(host.to_array(x), dtype) for x, dtype in zip(inputs, node.dtypes, strict=True)]
            with quietly():
                found = self.on_host(*arrays, **params)
                results = [
                    host.from_result(self.name, host.converted(np.asarray(part), dtype).reshape(shape), device, arrays)
                    for part, (_, dtype, shape, _) in zip(found if self.outputs else [found], layouts, strict=True)
                ]
            return results if self.outputs else results[0]

        return compile_node(node) or run_on_host


@dataclass(frozen=True, eq=False, kw_only=True)
class LibraryCall(ArrayOp):
    """Always runs on the host, as LAPACK does. A GPU's tensors are copied there, and the results back."""

    rule: Callable[..., Signature]  # takes the op's name, the inputs' layouts and the params
    function: Callable[..., Any]  # its `on_host`

    def signature(self, *layouts: Any, **params: Any) -> Signature:
        return self.rule(self.name, *layouts, **params)

    def on_host(self, *arrays: Any, **params: Any) -> Any:
        try:
            return self.function(*arrays, **params)
        except np.linalg.LinAlgError as error:
            message = str(error)
            raise np.linalg.LinAlgError(f"{self.name}: {message[:1].lower()}{message[1:]}") from None
