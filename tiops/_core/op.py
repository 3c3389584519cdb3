"""The record of an op. Each kind of op is a subclass, which knows its shape rule and how to run."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from tiops._core.tensor import Layout, Tensor
from tiops._dtypes import DType, Weak
from tiops._shapes import Shape
from tiops._symbols import Symbol

Scalar: TypeAlias = bool | int | float | complex | np.generic
Input: TypeAlias = Tensor | Scalar | Symbol
Plan: TypeAlias = Callable[[Sequence[Any]], Tensor]

# The gradient of one input, written in tiops ops. Its parameters are passed by name: `g`, the gradient of the
# output; `out`; any input; any parameter of the op; and `shape` and `device`, the input's own. The tape keeps
# only what a rule names, and then undoes broadcasting and promotion.
Rule: TypeAlias = Callable[..., Tensor]


class ScalarType(NamedTuple):
    """All that is known of a scalar input without its value."""

    dtype: DType | Weak
    shape: Shape = ()


Spec: TypeAlias = Layout | ScalarType


class Signature(NamedTuple):
    dtypes: tuple[DType, ...]  # to which the inputs are converted first
    dtype: DType  # of the output
    shape: Shape


@dataclass(frozen=True, eq=False, kw_only=True)
class Op(ABC):
    name: str
    inputs: tuple[str, ...] = ("x",)
    # By input name. None means that no gradient flows there; a missing name, that asking for one is an error.
    gradients: Mapping[str, Rule | None] = field(default_factory=dict)

    @abstractmethod
    def infer(self, specs: Sequence[Spec], **params: Any) -> Signature:
        """Check the inputs and return the signature, without touching any data."""

    def layout(self, device: str, specs: Sequence[Spec], signature: Signature, **params: Any) -> Layout:
        """Return the output's layout. A graph plans what follows by it."""
        return Layout.dense(device, signature.dtype, signature.shape)

    @abstractmethod
    def plan(self, device: str, specs: Sequence[Spec], signature: Signature, **params: Any) -> Plan:
        """Return a function that runs the op on any inputs that have these specs."""

    def plan_launch(self, specs: Sequence[Spec], out: Layout) -> Callable[..., object] | None:
        """Return a launch that takes each input's place and then the output's, if the op can run without Tensors."""
        return None
