"""While a thread has a tracer, ops do not run: `apply` hands them to it, and it returns tensors without values."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from functools import wraps
from typing import Any, ParamSpec, TypeVar

from tiops import _trees
from tiops._core.op import Input, Op, Signature
from tiops._core.tensor import Tensor
from tiops._runtime.settings import Setting
from tiops._shapes import FreeSize

P = ParamSpec("P")
R = TypeVar("R")


class Tracer(ABC):
    device: str | None = None  # where all its tensors are, whichever device a call asks for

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

    def note(self, captures: "Captures") -> None:  # noqa: B027
        """Learn of objects that the tape now holds."""


class Captures:
    """The user's objects that a gradient rule needs.

    A cached trace must not keep them alive. It empties this, and fills it from a call's own while it traces a gradient.
    """

    def __init__(self, *items: Any) -> None:
        self.items: Sequence[Any] = items
        if (tracer := current.get()) is not None:
            tracer.note(self)


class Lister(Tracer):
    """A static Program. Its sizes may be free, so what needs them is listed whole, and done when they are known."""

    @abstractmethod
    def defer(self, name: str, function: Callable[..., R], arguments: Sequence[Any], keywords: dict[str, Any]) -> R:
        """List a call of a function. It must get its tensors as arguments, and may be called many times."""

    @abstractmethod
    def pull_back(self, seeds: Sequence[tuple[Any, Tensor]], targets: Sequence[Any]) -> list[Tensor | None]:
        """List a walk along the tape."""


current: ContextVar[Tracer | None] = ContextVar("tracer", default=None)
recording: ContextVar[bool] = ContextVar("recording", default=True)  # whether calls go on the tape


def traced_by(tracer: Tracer | None) -> Setting:
    return Setting(current, tracer)


def perform(action: Callable[[], Any]) -> Any:
    """Do something on the host now, or at each run of the graph that is being traced."""
    tracer = current.get()
    return action() if tracer is None else tracer.effect(action)


def only_device() -> str | None:
    """Return the device that stands for all others, while a Program is being built or made ready to run."""
    tracer = current.get()
    return None if tracer is None else tracer.device


def _is_free(leaf: object) -> bool:
    parts = (
        leaf.shape
        if isinstance(leaf, Tensor)
        else (leaf.start, leaf.stop, leaf.step)
        if type(leaf) is slice
        else [leaf]
    )
    return any(isinstance(part, FreeSize) for part in parts)


def sized(function: Callable[P, R]) -> Callable[P, R]:
    """Mark a function that reads sizes in Python. Given a free size, a Program calls it when that is known."""

    @wraps(function)
    def call(*arguments: P.args, **keywords: P.kwargs) -> R:
        tracer = current.get()
        if tracer and isinstance(tracer, Lister) and any(map(_is_free, _trees.flatten((arguments, keywords))[0])):
            return tracer.defer(function.__name__, function, arguments, keywords)
        return function(*arguments, **keywords)

    return call
