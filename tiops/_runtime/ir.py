"""Appends statements to the kernel that Taichi is tracing.

Taichi's expressions are trees, so a value that is used twice is computed twice, and a chain of them grows
exponentially. Every function here binds its result to a variable of the kernel, which prevents that.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeAlias, TypeVar

from tiops._runtime.bindings import core, impl, ti

Expr: TypeAlias = Any  # Taichi's C++ expression
Type: TypeAlias = str  # the name of a Taichi primitive type: "u1", "i32", "f64" ...
Function = TypeVar("Function", bound=Callable[..., Any])

Template = ti.template()  # annotates a kernel's parameter that is a Python object, used while tracing
NOWHERE = core.DebugInfo("")

_statements = 0


def traced(function: Function) -> Function:
    """Mark a plain function that a `@ti.kernel` calls, which Taichi would otherwise warn about."""
    function._is_taichi_function = False  # type: ignore[attr-defined]
    return function


def builder() -> Any:
    return impl.get_runtime().compiling_callable.ast_builder()


def group(*items: Expr) -> Any:
    result = core.ExprGroup()
    for item in items:
        result.push_back(item)
    return result


def _checked(expr: Expr) -> Expr:
    expr.type_check(impl.get_runtime().prog.config())
    return expr


def variable(expr: Expr) -> Expr:
    """Return a new variable that starts with the value of `expr`."""
    global _statements
    _statements += 1
    return _checked(builder().expr_var(_checked(expr), NOWHERE))


def statement_count() -> int:
    """Return a count that grows with each statement, by which to measure a piece of a kernel."""
    return _statements


def condition(expr: Expr) -> Any:
    """Wrap a truth value for an `if` in a `@ti.kernel`, which would take the bare one for a true Python object."""
    return impl.Expr(expr)


def assign(target: Expr, value: Expr) -> None:
    builder().expr_assign(target, value, NOWHERE)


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
    return variable(getattr(core, f"expr_{operation}")(*operands))


def cast(expr: Expr, type_: Type) -> Expr:
    return variable(core.value_cast(expr, getattr(ti, type_)))


def bit_cast(expr: Expr, type_: Type) -> Expr:
    """Reinterpret a variable. This is free, so it is not bound, and a cast that nothing reads emits nothing."""
    return _checked(core.bits_cast(expr, getattr(ti, type_)))


def element(array: Expr, index: Expr) -> Expr:
    """Return an element of an array parameter or of a local array, to read with `variable` or to `assign`."""
    return _checked(builder().expr_subscript(array, group(index), NOWHERE))


def local_array(type_: Type, length: int) -> Expr:
    zeros = [constant(0, type_)] * length
    return variable(builder().make_matrix_expr([length], getattr(ti, type_), zeros, NOWHERE))


@contextmanager
def when(condition: Expr) -> Iterator[None]:
    """Run the statements of the block only where the condition holds."""
    builder().begin_frontend_if(condition, NOWHERE)
    builder().begin_frontend_if_true()
    yield
    builder().pop_scope()
    builder().begin_frontend_if_false()  # Taichi crashes on an `if` without an `else`
    builder().pop_scope()


@contextmanager
def loop(count: Expr) -> Iterator[Expr]:
    """Repeat the statements of the block at run time, and yield the int32 counter."""
    counter = builder().make_id_expr("")
    builder().begin_frontend_range_for(counter, constant(0, "i32"), count, NOWHERE)
    yield _checked(counter)
    builder().end_frontend_range_for()


def leave_loop() -> None:
    builder().insert_break_stmt(NOWHERE)


# A @ti.kernel has a fixed parameter list, and a tuple of arrays is refused as a template. So a kernel that
# takes any number of operands declares them as its body is traced, and then calls `end_parameters`.


def scalar_parameter(type_: Type) -> Expr:
    dtype = getattr(ti, type_)
    slot = impl.get_runtime().compiling_callable.insert_scalar_param(dtype, "scalar")
    return _checked(core.make_arg_load_expr(slot, dtype, False, create_load=True, arg_depth=0, dbg_info=NOWHERE))


def array_parameter(type_: Type) -> Expr:
    dtype = getattr(ti, type_)
    slot = impl.get_runtime().compiling_callable.insert_ndarray_param(dtype, 1, "array", False)
    return _checked(core.make_external_tensor_expr(dtype, 1, slot, False, 0, core.BoundaryMode.UNSAFE))


def end_parameters() -> None:
    impl.get_runtime().compiling_callable.finalize_params()


def length(array: Expr) -> Expr:
    """Return the length of an array parameter. As a loop bound it costs no extra dispatch, as a scalar does."""
    return _checked(core.get_external_tensor_shape_along_axis(array, 0, NOWHERE))
