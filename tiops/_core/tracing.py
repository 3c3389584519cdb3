"""While a thread has a tracer, ops do not run: `apply` hands them to it, and it returns tensors without values."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from tiops._core.op import Input, Op, Signature
from tiops._core.tensor import Tensor


class Tracer(ABC):
    @abstractmethod
    def lift(self, op: str, item: Any, device: str) -> Input:
        """Return an op's input as a scalar, a symbol, or one of this tracer's tensors."""

    @abstractmethod
    def add(self, op: Op, inputs: Sequence[Input], device: str, params: dict[str, Any]) -> tuple[Tensor, Signature]:
        """Check a call and record it."""

    @abstractmethod
    def effect(self, action: Callable[[], Any]) -> Any:
        """Take something that the host must do at each run, in program order, such as to seed the generator."""

    def reading(self, tensor: Tensor) -> None:  # noqa: B027
        """Raise if a tensor's values must not be read during the trace, even though it has some."""

    def literal(self, array: Any) -> Tensor | None:
        """Return a stand-in for NumPy data that becomes a tensor during the trace, or None to make a real one."""
        return None


current: ContextVar[Tracer | None] = ContextVar("tracer", default=None)


@contextmanager
def traced_by(tracer: Tracer | None) -> Iterator[None]:
    token = current.set(tracer)
    try:
        yield
    finally:
        current.reset(token)


def perform(action: Callable[[], Any]) -> Any:
    """Do something on the host now, or at each run of the graph that is being traced."""
    tracer = current.get()
    return action() if tracer is None else tracer.effect(action)
