"""Each thread's stack of interpreters. A call goes to the last, which may pass it down.

The stack is a list of pairs: an evaluator, which gives a call's results, and above it a tape or `NO_GRAD`. A transform
pushes a pair. Lists are never changed, so entering and leaving is one `Setting`, which Ctrl-C cannot split.
"""

from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from functools import partial, wraps
from itertools import product
from typing import Any, NamedTuple, ParamSpec, TypeAlias, TypeVar

from numpy.typing import NDArray

from tiops import _dtypes
from tiops._backends.gpu import faults
from tiops._compiler.primitives import Update
from tiops._dispatch.op import Input, Op, Plan, Signature, check_call, spec_of
from tiops._dispatch.symbols import Symbol
from tiops._errors import TraceError
from tiops._runtime import engine, plans
from tiops._runtime.memory import host_pool
from tiops._runtime.process.settings import Setting
from tiops._runtime.profiling import profiles, section
from tiops._tensor import host
from tiops._tensor.copies import dense_copy, overlaps
from tiops._tensor.placeholder import Placeholder
from tiops._tensor.tensor import Layout, Tensor

P = ParamSpec("P")
R = TypeVar("R")


class Call(NamedTuple):
    op: Op
    inputs: Sequence[Input]
    params: dict[str, Any]
    device: str


class Write(NamedTuple):
    name: str  # for errors
    op: Update
    target: Tensor
    inputs: Sequence[Tensor]
    changes: bool  # if not, only the tape learns of it
    is_private: bool  # whether no caller has the target yet, so that it may fail with what is written to it


Outcome: TypeAlias = tuple[Sequence[Tensor], Signature]


class Interpreter:
    def process(self, call: Call, below: Sequence["Interpreter"]) -> Outcome:
        """Return a call's results, and its signature."""
        results, signature = below[-1].process(call, below[:-1])
        tracked = any(isinstance(item, Tensor) and item._tracked for item in call.inputs)
        if tracked and not any(out._tracked for out in results):  # the evaluator may have put them on the tape
            self.record(call, signature, results)
        return results, signature

    def write(self, write: Write, below: Sequence["Interpreter"]) -> None:
        """Update a tensor in place."""
        below[-1].write(write, below[:-1])

    def record(self, call: Call, signature: Signature, results: Sequence[Tensor]) -> None:
        """Learn of a call that had a tracked input."""


class Evaluator(Interpreter):
    """Gives a call's results itself. This one runs it, and a tracer adds it to a graph."""

    device: str | None = None  # where all its tensors are, whichever device a call asks for
    is_cached = False  # whether a function runs under it just once, for many later calls

    def call(self, name: str, function: Callable[..., R], arguments: Sequence[Any], keywords: dict[str, Any]) -> R:
        """Return the result of an `overridable` function. An evaluator may take it whole, and not op by op."""
        return function(*arguments, **keywords)

    def process(self, call: Call, below: Sequence[Interpreter]) -> Outcome:
        op, inputs, params, device = call
        kinds = [item._layout if isinstance(item, Tensor) else type(item) for item in inputs]
        has_device = any(isinstance(kind, Layout) and kind.device == device for kind in kinds)
        key = op, _dtypes.default, *kinds, *(() if has_device else (device,)), *params.items()
        plan, signature = plans.recent.get(key) or _new_plan(key, call)
        try:
            out: Any = section(op.name, plan, inputs) if profiles else plan(inputs)
        except MemoryError as error:
            return host_pool.retry(op.name, error, partial(self.process, call, below))
        return out if op.multiple_results else (out,), signature

    def write(self, write: Write, below: Sequence[Interpreter]) -> None:
        _, op, target, inputs, changes, is_private = write
        tensors = [item for item in inputs if isinstance(item, Tensor)]
        if not is_private and target._layout.device != "cpu":  # a failed result must not spoil a valid tensor
            faults.protect(target._buffer, *[item._buffer for item in tensors])
        if changes:
            copies = {id(item): dense_copy(item) for item in tensors if item is not target and overlaps(target, item)}
            op.run(target, *[copies.get(id(item), item) for item in inputs])

    def lift(self, op: str, item: Input) -> Input:
        """Return an op's input as one of this evaluator's values."""
        if isinstance(item, Symbol):
            raise TraceError(f"{op}: a traced number was kept after its trace had ended; return it instead")
        if isinstance(item, Tensor) and isinstance(item._buffer, Placeholder):
            raise TraceError(item._buffer.owner.unreadable())
        return item

    def from_array(self, op: str, array: NDArray[Any], device: str, copy: bool) -> Tensor:
        return host.from_array(op, array, device, copy=copy)

    def effect(self, action: Callable[[], Any]) -> Any:
        """Do something on the host, such as to seed a generator: now, or in program order at each run of a graph."""
        return action()

    def when(self, flags: Tensor, function: Callable[[], Sequence[Tensor]]) -> Sequence[Tensor] | None:
        """Run a function off the tape if any flag is set, which is rare. Otherwise give None, or in a graph zeros."""
        with Setting(stack, [*stack.get()[:-1], NO_GRAD]):
            return function() if host.to_array(flags).any() else None

    def name_of(self, var: Any) -> str | None:
        """Return the name by which users know one of its values, if they do."""
        return None

    def reading(self, tensor: Tensor) -> None:
        """Learn that a tensor's values are read on the host, and raise if they must not be."""

    def note(self, captures: "Captures") -> None:
        """Learn of objects that the tape now holds."""

    def varying(self, key: Tensor) -> Tensor:
        """Return a generator's key so that under `vmap` each example draws its own numbers with it."""
        return key

    def attach(self, node: Any, inputs: Mapping[Any, Tensor], results: Sequence[Any]) -> Sequence[Any]:
        """Learn of a node of the tape that is no op's, and return the tensors that are to be its results."""
        return results


def _new_plan(key: tuple[object, ...], call: Call) -> tuple[Plan, Signature]:
    op, inputs, params, device = call
    specs = [*map(spec_of, inputs)]
    signature = check_call(op, device, specs, params)
    op.check_room(device, [signature[1:3], *signature.others])
    with engine.lock:
        plan = op.plan(device, specs, signature, **params)
        if device != "cpu" and any(0 in spec.shape for spec in specs):
            plan = partial(_failing_with_inputs, plan)
        if device != "cpu" and op.waits:
            plan = partial(_raising_at_call, plan)
        return plans.recent.add(key, (plan, signature))  # type: ignore[no-any-return]


def _failing_with_inputs(plan: Plan, inputs: Sequence[Any]) -> Any:
    """With an empty input, no kernel may run that would hand the others' failures on."""
    results = plan(inputs)
    for result, item in product([results] if isinstance(results, Tensor) else results, inputs):
        if isinstance(item, Tensor) and item._buffer is not result._buffer:
            faults.pass_on(result._buffer, item._buffer)
    return results


def _raising_at_call(plan: Plan, inputs: Sequence[Tensor]) -> Any:
    results = plan(inputs)
    made = [results] if isinstance(results, Tensor) else results
    faults.check_call([x._buffer for x in inputs], [x._buffer for x in made])
    return results


EAGER, NO_GRAD = Evaluator(), Interpreter()

initial: list[Any] = [EAGER, NO_GRAD]  # the tape takes its place here, as `_transforms` is imported
stack: ContextVar[list[Any]] = ContextVar("interpreters", default=initial)


def evaluator() -> Evaluator:
    """Return the innermost evaluator."""
    return stack.get()[-2]  # type: ignore[no-any-return]


def is_tracing() -> bool:
    return stack.get()[-2] is not EAGER


def is_recording() -> bool:
    """Return whether this thread's calls go on the tape."""
    return stack.get()[-1] is not NO_GRAD


def evaluated_by(inner: Evaluator) -> Setting:
    outer = stack.get()
    return Setting(stack, [*outer, inner, outer[-1]])


def perform(action: Callable[[], Any]) -> Any:
    """Do something on the host now, or at each run of the graph that is being traced."""
    return evaluator().effect(action)


class Captures:
    """The user's objects that a gradient rule needs.

    A cached trace must not keep them alive. It empties this, and fills it from a call's own while it traces a gradient.
    """

    def __init__(self, *items: Any) -> None:
        self.items: Sequence[Any] = items
        evaluator().note(self)


def overridable(function: Callable[P, R], name: str = "") -> Callable[P, R]:
    """Return a function whose calls go to the innermost evaluator's `call`, as under PyTorch's function modes."""
    name, get = name or function.__name__, stack.get

    @wraps(function)
    def call(*arguments: P.args, **keywords: P.kwargs) -> R:
        if (inner := get()[-2]) is EAGER:
            return function(*arguments, **keywords)
        return inner.call(name, function, arguments, keywords)  # type: ignore[no-any-return]

    return call
