"""Appends operations and statements to the kernel that Taichi is tracing.

Taichi's expressions are trees, so a result that is used twice is computed twice, and a chain of them grows
exponentially. A variable for every result cures that, but lowering takes time in the square of their number. So
operations wait here until the next statement. Then a result gets a variable only if it is used more than once or
Python can still reach it; the rest are written inline, or dropped if nothing uses them.
"""

import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import wraps
from typing import Any, TypeAlias, TypeVar

from tiops._runtime.bindings import core, impl, ti

Code: TypeAlias = Any  # Taichi's C++ expression
Expr: TypeAlias = Any  # a value in the kernel: a Result, or one of Taichi's own expressions
Type: TypeAlias = str  # the name of a Taichi primitive type: "u1", "i32", "f64" ...
Function = TypeVar("Function", bound=Callable[..., Any])

Template = ti.template()  # annotates a kernel's parameter that is a Python object, used while tracing

_NOWHERE = core.DebugInfo("")
_DEEPEST = 24  # inline operations; Taichi recurses over them

_operations = 0
_waiting: list["_Operation"] = []
_blocks: list[object] = []  # a token for each block that is open


class _Operation:
    __slots__ = ("build", "code", "depth", "operands", "result", "uses")

    def __init__(self, result: "Result", build: Callable[..., Code], operands: Sequence[Any]) -> None:
        self.result = weakref.ref(result)
        self.build = build
        self.operands = [item.operation if isinstance(item, Result) else item for item in operands]
        self.code: Code = None
        self.uses = self.depth = 0


class Result:
    """Stands for an operation's result. Any operand that is not a Result is read before the next statement."""

    __slots__ = ("__weakref__", "operation")

    def __init__(self, build: Callable[..., Code], *operands: Any) -> None:
        self.operation = _Operation(self, build, operands)
        _waiting.append(self.operation)


def _builder() -> Any:
    return impl.get_runtime().compiling_callable.ast_builder()


def _checked(code: Code) -> Code:
    code.type_check(impl.get_runtime().prog.config())
    return code


def _bound(code: Code) -> Code:
    """Return a new variable that starts with a value."""
    return _checked(_builder().expr_var(code, _NOWHERE))


def _emit_waiting() -> None:
    operations = _waiting[:]
    _waiting.clear()
    for operation in reversed(operations):
        if operation.result() is not None:
            operation.uses = 2
        for operand in operation.operands if operation.uses else ():
            if isinstance(operand, _Operation):
                operand.uses += 1
    for operation in operations:
        if operation.uses:
            inner = [item for item in operation.operands if isinstance(item, _Operation)]
            codes = (item.code if isinstance(item, _Operation) else item for item in operation.operands)
            operation.code = _checked(operation.build(*codes))
            operation.depth = 1 + max((item.depth for item in inner), default=0)
            if operation.uses > 1 or operation.depth > _DEEPEST:
                operation.code, operation.depth = _bound(operation.code), 0
        operation.operands = []


def forget_waiting() -> None:
    """Drop what an interrupted trace left behind."""
    _waiting.clear()


def _code_of(item: Any) -> Code:
    """Return Taichi's expression for an operand of a statement that is about to be emitted."""
    if _waiting:
        _emit_waiting()
    return item.operation.code if isinstance(item, Result) else item


@contextmanager
def _block() -> Iterator[None]:
    _blocks.append(object())
    try:
        yield
    finally:
        _blocks.pop()


def current_block() -> object:
    return _blocks[-1]


def is_open(block: object) -> bool:
    """Return whether a value that was computed in a block can be used here."""
    return block in _blocks


def traced(function: Function) -> Function:
    """Mark a plain function that a `@ti.kernel` calls. It may return an Expr for the kernel to use."""

    @wraps(function)
    def call(*arguments: Any) -> Any:
        with _block():
            result = _code_of(function(*arguments))  # nothing may still wait when the kernel opens or closes a block
        return None if result is None else impl.Expr(result)  # an `if` would take the bare one for a true object

    call._is_taichi_function = False  # type: ignore[attr-defined]  # or Taichi warns
    return call  # type: ignore[return-value]


def operation_count() -> int:
    """Return a count that grows with each operation, by which to measure a piece of a kernel."""
    return _operations


def _group(*items: Expr) -> Any:
    result = core.ExprGroup()
    for item in items:
        result.push_back(_code_of(item))
    return result


def variable(expr: Expr) -> Expr:
    """Return a new variable that starts with the value of `expr`."""
    global _operations
    _operations += 1
    return _bound(_code_of(expr))


def read(place: Expr) -> Expr:
    """Return the value that a variable or an element has now."""
    return Result(lambda code: code, place)


def assign(place: Expr, value: Expr) -> None:
    _builder().expr_assign(place, _code_of(value), _NOWHERE)


def assign_if(condition: Expr, place: Expr, value: Expr) -> None:
    assign(place, _checked(core.expr_select(_code_of(condition), _code_of(value), place)))


def constant(value: int, type_: Type) -> Expr:
    """Return an integer or boolean constant. A float constant is the `bit_cast` of an integer one."""
    if type_ == "u1":
        return _checked(core.make_const_expr_bool(ti.u1, bool(value)))
    bits = int(type_[1:])
    value &= (1 << bits) - 1
    if value >> (bits - 1) and (type_[0] == "i" or bits == 64):  # Taichi takes a C int64
        value -= 1 << bits
    return _checked(core.make_const_expr_int(getattr(ti, type_), value))


def compute(operation: str, *operands: Expr) -> Expr:
    """Apply one of Taichi's operations by name, such as "add", "cmp_lt" or "select"."""
    global _operations
    _operations += 1
    return Result(getattr(core, f"expr_{operation}"), *operands)


def cast(expr: Expr, type_: Type) -> Expr:
    return Result(core.value_cast, expr, getattr(ti, type_))


def bit_cast(expr: Expr, type_: Type) -> Expr:
    return Result(core.bits_cast, expr, getattr(ti, type_))


def element(array: Expr, index: Expr) -> Expr:
    """Return an element of an array parameter or a shared array, to `read` or to `assign`."""
    return _checked(_builder().expr_subscript(array, _group(index), _NOWHERE))


def shared_array(type_: Type, size: int) -> Expr:
    """Return a new array in the memory of a GPU's workgroup."""
    _emit_waiting()
    return _builder().expr_alloca_shared_array([size], getattr(ti, type_), _NOWHERE)


def barrier() -> None:
    """Wait for the other threads of a GPU's workgroup, and for their stores to shared arrays."""
    _emit_waiting()
    on_cuda = impl.get_runtime().prog.config().arch == ti.cuda
    operation = core.InternalOp.block_barrier if on_cuda else core.InternalOp.workgroupBarrier
    _bound(_checked(core.insert_internal_func_call(operation, _group())))


def call_bitcode(path: str, name: str, *arguments: Expr) -> Expr:
    """Call a function of an LLVM module and return its first argument, through which results come back."""
    variables = [variable(argument) for argument in arguments]
    _builder().insert_external_func_call(0, "", path, name, _group(*variables), _group(), _NOWHERE)
    return variables[0]


@contextmanager
def when(condition: Expr) -> Iterator[None]:
    """Run the statements of the block only where the condition holds."""
    _builder().begin_frontend_if(_code_of(condition), _NOWHERE)
    _builder().begin_frontend_if_true()
    with _block():
        yield
    _emit_waiting()
    _builder().pop_scope()
    _builder().begin_frontend_if_false()  # Taichi crashes on an `if` without an `else`
    _builder().pop_scope()


@contextmanager
def loop(count: Expr) -> Iterator[Expr]:
    """Repeat the statements of the block at run time, and yield the int32 counter."""
    counter = _builder().make_id_expr("")
    _builder().begin_frontend_range_for(counter, constant(0, "i32"), _code_of(count), _NOWHERE)
    with _block():
        yield _checked(counter)
    _emit_waiting()
    _builder().end_frontend_range_for()


@contextmanager
def forever() -> Iterator[None]:
    """Repeat the statements of the block until `leave_loop`."""
    _emit_waiting()
    _builder().begin_frontend_while(constant(1, "u1"), _NOWHERE)
    with _block():
        yield
    _emit_waiting()
    _builder().pop_scope()


def leave_loop() -> None:
    _emit_waiting()
    _builder().insert_break_stmt(_NOWHERE)


# A @ti.kernel has a fixed parameter list, and a tuple of arrays is refused as a template. So a kernel that
# takes any number of operands declares them as its body is traced, and then calls `end_parameters`.


def scalar_parameter(type_: Type) -> Expr:
    dtype = getattr(ti, type_)
    slot = impl.get_runtime().compiling_callable.insert_scalar_param(dtype, "scalar")
    return _checked(core.make_arg_load_expr(slot, dtype, False, create_load=True, arg_depth=0, dbg_info=_NOWHERE))


def array_parameter(type_: Type) -> Expr:
    dtype = getattr(ti, type_)
    slot = impl.get_runtime().compiling_callable.insert_ndarray_param(dtype, 1, "array", False)
    return _checked(core.make_external_tensor_expr(dtype, 1, slot, False, 0, core.BoundaryMode.UNSAFE))


def end_parameters() -> None:
    impl.get_runtime().compiling_callable.finalize_params()


def length(array: Expr) -> Expr:
    """Return the length of an array parameter. As a loop bound it costs no extra dispatch, as a scalar does."""
    return _checked(core.get_external_tensor_shape_along_axis(array, 0, _NOWHERE))
