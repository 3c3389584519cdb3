"""Appends operations and statements to the kernel that Taichi is tracing."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Any, TypeAlias, TypeVar

from tiops._runtime.bindings import core, impl, ti
from tiops._runtime.codegen.expressions import NOWHERE, Result, bound, builder, checked, code_of, emit_waiting

Expr: TypeAlias = Any  # a value in the kernel: a Result, or one of Taichi's own expressions
Type: TypeAlias = str  # the name of a Taichi primitive type: "u1", "i32", "f64" ...
Function = TypeVar("Function", bound=Callable[..., Any])

Template = ti.template()  # annotates a kernel's parameter that is a Python object, used while tracing

_operations = 0
_blocks: list[object] = []  # a token for each block that is open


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
            result = code_of(function(*arguments))  # nothing may still wait when the kernel opens or closes a block
        return None if result is None else impl.Expr(result)  # an `if` would take the bare one for a true object

    call._is_taichi_function = False  # type: ignore[attr-defined]  # or Taichi warns
    return call  # type: ignore[return-value]


def operation_count() -> int:
    """Return a count that grows with each operation, by which to measure a piece of a kernel."""
    return _operations


def group(*items: Expr) -> Any:
    result = core.ExprGroup()
    for item in items:
        result.push_back(code_of(item))
    return result


def variable(expr: Expr) -> Expr:
    """Return a new variable that starts with the value of `expr`."""
    global _operations
    _operations += 1
    return bound(code_of(expr))


def read(place: Expr) -> Expr:
    """Return the value that a variable or an element has now."""
    return Result(lambda code: code, place)


def assign(place: Expr, value: Expr) -> None:
    builder().expr_assign(place, code_of(value), NOWHERE)


def assign_if(condition: Expr, place: Expr, value: Expr) -> None:
    assign(place, checked(core.expr_select(code_of(condition), code_of(value), place)))


def constant(value: int, type_: Type) -> Expr:
    """Return an integer or boolean constant. A float constant is the `bit_cast` of an integer one."""
    if type_ == "u1":
        return checked(core.make_const_expr_bool(ti.u1, bool(value)))
    bits = int(type_[1:])
    value &= (1 << bits) - 1
    if value >> (bits - 1) and (type_[0] == "i" or bits == 64):  # Taichi takes a C int64
        value -= 1 << bits
    return checked(core.make_const_expr_int(getattr(ti, type_), value))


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
    return checked(builder().expr_subscript(array, group(index), NOWHERE))


def shared_array(type_: Type, size: int) -> Expr:
    """Return a new array in the memory of a GPU's workgroup."""
    emit_waiting()
    return builder().expr_alloca_shared_array([size], getattr(ti, type_), NOWHERE)


def barrier() -> None:
    """Wait for the other threads of a GPU's workgroup, and for their stores to shared arrays."""
    emit_waiting()
    on_cuda = impl.get_runtime().prog.config().arch == ti.cuda
    operation = core.InternalOp.block_barrier if on_cuda else core.InternalOp.workgroupBarrier
    bound(checked(core.insert_internal_func_call(operation, group())))


@contextmanager
def when(condition: Expr) -> Iterator[None]:
    """Run the statements of the block only where the condition holds."""
    builder().begin_frontend_if(code_of(condition), NOWHERE)
    builder().begin_frontend_if_true()
    with _block():
        yield
    emit_waiting()
    builder().pop_scope()
    builder().begin_frontend_if_false()  # Taichi crashes on an `if` without an `else`
    builder().pop_scope()


@contextmanager
def loop(count: Expr) -> Iterator[Expr]:
    """Repeat the statements of the block at run time, and yield the int32 counter."""
    counter = builder().make_id_expr("")
    builder().begin_frontend_range_for(counter, constant(0, "i32"), code_of(count), NOWHERE)
    with _block():
        yield checked(counter)
    emit_waiting()
    builder().end_frontend_range_for()


@contextmanager
def forever() -> Iterator[None]:
    """Repeat the statements of the block until `leave_loop`."""
    emit_waiting()
    builder().begin_frontend_while(constant(1, "u1"), NOWHERE)
    with _block():
        yield
    emit_waiting()
    builder().pop_scope()


def leave_loop() -> None:
    emit_waiting()
    builder().insert_break_stmt(NOWHERE)


# A @ti.kernel has a fixed parameter list, and a tuple of arrays is refused as a template. So a kernel that
# takes any number of operands declares them as its body is traced, and then calls `end_parameters`.


def scalar_parameter(type_: Type) -> Expr:
    dtype = getattr(ti, type_)
    slot = impl.get_runtime().compiling_callable.insert_scalar_param(dtype, "scalar")
    return checked(core.make_arg_load_expr(slot, dtype, False, create_load=True, arg_depth=0, dbg_info=NOWHERE))


def array_parameter(type_: Type) -> Expr:
    dtype = getattr(ti, type_)
    slot = impl.get_runtime().compiling_callable.insert_ndarray_param(dtype, 1, "array", False)
    return checked(core.make_external_tensor_expr(dtype, 1, slot, False, 0, core.BoundaryMode.UNSAFE))


def end_parameters() -> None:
    impl.get_runtime().compiling_callable.finalize_params()


def length(array: Expr) -> Expr:
    """Return the length of an array parameter. As a loop bound it costs no extra dispatch, as a scalar does."""
    return checked(core.get_external_tensor_shape_along_axis(array, 0, NOWHERE))
