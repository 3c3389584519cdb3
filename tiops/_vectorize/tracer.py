"""Records the ops that a scalar function calls, on one path through its branches at a time."""

from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NoReturn, TypeAlias

import numpy as np

from tiops import _dtypes
from tiops._core import host, tracing
from tiops._core.apply import as_input, spec_of
from tiops._core.draw import Draw
from tiops._core.elementwise import ASTYPE, Elementwise
from tiops._core.op import Input, Op, Scalar, Signature, Spec
from tiops._core.placeholder import Placeholder
from tiops._core.tensor import Layout, Tensor, view
from tiops._core.views import ComplexPart, View
from tiops._dtypes import DType, bool_
from tiops._errors import TraceError
from tiops._graph.graph import in_order
from tiops._graph.group import MOST_BUFFERS
from tiops._math.values import Int, Value
from tiops._ops.comparison import WHERE
from tiops._runtime.devices import get_device
from tiops._symbols import Symbol, is_asked_by_user
from tiops._vectorize.numbers import Literal, Recipe, recipe_of
from tiops._vectorize.program import Apply, Array, Constant, Guarded, Instruction, Program

MOST_PATHS = 256
_NUMBERS = {"b": bool, "i": int, "u": int, "f": float, "c": complex}
_MOST_QUESTIONS = 16 * MOST_PATHS  # on one path, counting repeated ones


@dataclass(frozen=True, eq=False, kw_only=True)
class Traced(Elementwise):
    """The op that gives one result of a vectorized function. Those of equal programs share their kernels."""

    program: Program  # the first of those that are equal to it
    dtypes: tuple[DType, ...]

    def __eq__(self, other: object) -> bool:
        return type(other) is Traced and self.program is other.program and self.dtypes == other.dtypes

    def __hash__(self) -> int:
        return id(self.program)

    def infer(self, specs: Sequence[Spec], **params: Any) -> Signature:
        # One op cannot be split as a group is, and with too many buffers Vulkan gives garbage or crashes.
        on_gpu = [spec for spec in specs if isinstance(spec, Layout) and spec.device != "cpu"]
        if len(on_gpu) > MOST_BUFFERS:
            raise ValueError(
                f"{self.name}: a kernel on '{on_gpu[0].device}' reads at most {MOST_BUFFERS} tensors, and this one "
                f"needs {len(on_gpu)}; split the function"
            )
        return super().infer(specs, **params)

    def trace(self, index: Int, values: list[Value], dtypes: Sequence[DType], dtype: DType) -> Value:
        return self.program.trace(index, values, dtypes, dtype)

    def evaluate(self, arrays: list[Array], signature: Signature) -> Any:
        return self.program.evaluate(arrays, signature)


@dataclass(frozen=True, eq=False, repr=False)
class Term:
    """A value in a scope. One without an instruction is an input of that scope."""

    scope: "Scope"
    dtype: DType
    instruction: Instruction | None = None
    operands: tuple["Term", ...] = ()


Operand: TypeAlias = Term | Symbol | Scalar


@dataclass(eq=False)
class Scope:
    """The whole function, or one of a loop's two."""

    terms: dict[tuple[Instruction, tuple[Term, ...]], Term] = field(default_factory=dict)  # shared by its paths
    path: dict[Term, bool] = field(default_factory=dict)  # the conditions met so far in this run, and their answers
    script: Sequence[bool] = ()  # the first answers to give; all later ones are true
    questions: int = 0
    tracked: list[Tensor] = field(default_factory=list)  # those of outer scopes that it has used

    def needed(self, results: Sequence[Term]) -> list[Term]:
        return in_order(results, lambda term: term.operands if term.scope is self else ())

    def program(self, name: str, inputs: Sequence[Term], results: Sequence[Term]) -> Program:
        own = [(term, term.instruction) for term in self.needed(results) if term.scope is self and term.instruction]
        number = {term: at for at, term in enumerate([*inputs, *(term for term, _ in own)])}
        steps = tuple((instruction, tuple(number[item] for item in term.operands)) for term, instruction in own)
        return Program(name, steps, tuple(number[term] for term in results))


class _Element(Placeholder):
    __slots__ = ()
    is_number = True

    def truth(self) -> bool:
        return bool(self.owner.decide(self.owner.tensor(self.node)))


class Element(Tensor):
    """To the user's `isinstance` it is also the Python number that it stands for."""

    __slots__ = ()

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return _NUMBERS[_dtypes.kind(self.dtype)] if is_asked_by_user() else Tensor

    def detach(self) -> Tensor:
        return _as_element(super().detach())

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        kinds = [Tensor if kind is Element else kind for kind in types]
        return super().__array_function__(function, kinds, arguments, options)


def _as_element(tensor: Tensor) -> Tensor:
    tensor.__class__ = Element
    return tensor


class ScalarTracer(tracing.Tracer):
    """Its tensors are all 0-d, and claim to be on the default device. What it records can run on any."""

    def __init__(self, name: str, fixed: Container[Constant] | None) -> None:
        """Only the `fixed` constants are built into the kernel, if they are given. The others are its arguments."""
        self.name = name
        self.constants: set[Constant] = set()
        self._fixed = fixed
        self.scopes = [Scope()]
        self.numbers: dict[tuple[Recipe, DType], Term] = {}  # the inputs that the host computes
        self._device = get_device()

    def unreadable(self) -> str:
        if tracing.current.get() is not self:
            return f"{self.name}: a traced value was used outside the function; return it, or pass it as an argument"
        return (
            f"{self.name}: a traced value cannot be read, as `float`, `range`, `math` and `.item()` do; use tiops's "
            "functions on it, and tiops.while_loop to loop"
        )

    def refuse_branches(self) -> NoReturn:
        raise TraceError(
            f"{self.name}: the function has over {MOST_PATHS} paths. In place of a `while` on a traced value, use "
            "tiops.while_loop. Each `if` in a row doubles the paths: use tiops.where, or move it to a vectorized helper"
        )

    @contextmanager
    def inside(self, scope: Scope) -> Iterator[None]:
        self.scopes.append(scope)
        try:
            yield
        finally:
            self.scopes.pop()

    def tensor(self, term: Term) -> Tensor:
        buffer = _Element(self, term, "a value in a vectorized function")
        return _as_element(view(buffer, Layout(self._device, term.dtype, (), ())))

    def operand(self, item: Input) -> Operand:
        if not isinstance(item, Tensor):
            return item
        if not isinstance(item._buffer, _Element) or item._buffer.owner is not self:
            raise TraceError(
                f"{self.name}: the function sees one element at a time, and cannot use a tensor or an array from "
                f"outside (this one has shape {item.shape}); pass it as an argument"
            )
        term: Term = item._buffer.node
        if term.scope not in self.scopes:
            raise TraceError(f"{self.name}: a value from inside a while_loop was used outside it; put it in the state")
        if item._tracked:
            for scope in self.scopes[self.scopes.index(term.scope) + 1 :]:
                scope.tracked.append(item)
        return term

    def term(self, instruction: Instruction, operands: Sequence[Term], dtype: DType) -> Term:
        scope = self.scopes[-1]
        if instruction.needs_guard and scope.path:
            instruction, operands = Guarded(instruction), [self._guard(), *operands]
        key = instruction, tuple(operands)
        return scope.terms.setdefault(key, Term(scope, dtype, *key))

    def converted(self, item: Operand, dtype: DType, op: str = "") -> Term:
        if isinstance(item, Symbol):
            return self.numbers.setdefault((recipe_of(item), dtype), Term(self.scopes[0], dtype))
        if not isinstance(item, Term):
            return self._constant(host.scalar_bytes(op or self.name, item, dtype), dtype)
        return item if item.dtype is dtype else self.term(Apply(ASTYPE, (item.dtype,), (dtype,), dtype), [item], dtype)

    def _constant(self, data: bytes, dtype: DType) -> Term:
        self.constants.add(constant := Constant(data, dtype))
        if self._fixed is None or constant in self._fixed or dtype == bool_:
            return self.term(constant, (), dtype)
        recipe = Literal(np.frombuffer(data, dtype)[0], data.hex())
        return self.numbers.setdefault((recipe, dtype), Term(self.scopes[0], dtype))

    def select(self, condition: Term, yes: Term, no: Term) -> Term:
        dtypes = bool_, yes.dtype, no.dtype
        return yes if yes is no else self.term(Apply(WHERE, dtypes, dtypes, no.dtype), [condition, yes, no], no.dtype)

    def _guard(self) -> Term:
        """Return whether an element has come along the current path."""
        guard, never = self.converted(True, bool_), self.converted(False, bool_)
        for condition, answer in self.scopes[-1].path.items():
            guard = self.select(condition, guard, never) if answer else self.select(condition, never, guard)
        return guard

    def decide(self, item: Input) -> bool:
        """Answer an `if`."""
        if tracing.current.get() is not self:
            raise TraceError(self.unreadable())
        scope, condition = self.scopes[-1], self.converted(self.operand(item), bool_)
        depth = len(scope.path)
        scope.questions += 1
        if depth > MOST_PATHS or scope.questions > _MOST_QUESTIONS:
            self.refuse_branches()
        return scope.path.setdefault(condition, depth >= len(scope.script) or scope.script[depth])

    def reading(self, tensor: Tensor) -> None:
        self.operand(tensor)

    def literal(self, array: Array) -> Tensor | None:
        dtype = _dtypes.CANONICAL[array.dtype]
        return None if array.ndim else self.tensor(self._constant(array.tobytes(), dtype))

    def lift(self, op: str, item: Any, device: str) -> Input:
        return as_input(op, item, "cpu")

    def add(self, op: Op, inputs: Sequence[Input], device: str, params: dict[str, Any]) -> tuple[Tensor, Signature]:
        operands = [self.operand(item) for item in inputs]
        if isinstance(op, Draw):
            self.effect(lambda: None)
        op = op.copy if isinstance(op, ComplexPart) else op
        signature = op.infer([spec_of(item) for item in inputs], **params)
        dtypes, dtype, shape = signature
        if shape or not isinstance(op, Elementwise | View):
            raise TraceError(f"{self.name}: the function sees one element at a time; call {op.name} outside it")
        terms = [self.converted(item, wanted, op.name) for item, wanted in zip(operands, dtypes, strict=True)]
        if not isinstance(op, Elementwise):
            return self.tensor(terms[0]), signature
        instruction = Apply(op.program if isinstance(op, Traced) else op, dtypes, dtypes, dtype)
        return self.tensor(self.term(instruction, terms, dtype)), signature

    def effect(self, action: Callable[[], Any]) -> NoReturn:
        raise TraceError(f"{self.name}: the function cannot seed or draw random numbers; pass them as an argument")
