"""Ops that a library computes on the host, such as LAPACK. A GPU's tensors are copied there, and the result back."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tiops._compiler.graph import Spec
from tiops._dispatch.op import Op, Plan, Signature
from tiops._runtime.process.settings import quietly
from tiops._tensor import host
from tiops._tensor.tensor import Tensor


@dataclass(frozen=True, eq=False, kw_only=True)
class LibraryCall(Op):
    rule: Callable[..., Signature]  # takes the op's name, the inputs' layouts and the params
    function: Callable[..., Any]  # takes arrays in the signature's dtypes, which it must not change, and the params

    def infer(self, specs: Sequence[Spec], **params: Any) -> Signature:
        return self.rule(self.name, *specs, **params)

    def plan(self, device: str, specs: Sequence[Spec], signature: Signature, **params: Any) -> Plan:
        def run(inputs: Sequence[Any]) -> Tensor:
            arrays = [
                host.converted(host.to_array(x), dtype) for x, dtype in zip(inputs, signature.dtypes, strict=True)
            ]
            with quietly():
                result = host.converted(np.asarray(self.function(*arrays, **params)), signature.dtype)
            return host.from_result(self.name, result.reshape(signature.shape), device, arrays)

        return run
