"""The matrix product: BLAS on the CPU unless it is small, and workgroup kernels on a GPU."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiops import _dtypes, _shapes
from tiops._backends.cpu import products
from tiops._backends.cpu.vector_products import VectorProduct
from tiops._backends.gpu.matmul import Method, choose_method, plan_product
from tiops._backends.gpu.matmul.dots import Dots
from tiops._backends.gpu.matmul.multiply import MOST_TERMS
from tiops._backends.walk import Epilogue, Launch
from tiops._compiler.graph import Node, ScalarType, Spec
from tiops._compiler.launch_list import of_one_launch
from tiops._dispatch.apply import apply
from tiops._dispatch.kinds.array import ArrayOp, plan_conversion
from tiops._dispatch.kinds.elementwise import FULL
from tiops._dispatch.op import Op, Plan, Signature
from tiops._dtypes import DType
from tiops._ops.elementwise.arithmetic import ADD
from tiops._ops.elementwise.parts import adjoint
from tiops._ops.reduce.sums import SUM, sum_to
from tiops._ops.shape.views import expand_dims, matrix_transpose, reshape
from tiops._runtime import plans
from tiops._runtime.memory.limits import check_fits
from tiops._runtime.process.settings import QUIET
from tiops._shapes import Shape, Strides
from tiops._tensor import host
from tiops._tensor.tensor import Layout, Tensor, TensorLike, view

_MOST_PARTIALS = 1 << 24  # elements; a product with more is done as two halves of the inner axis


def _planned(op: Op, *layouts: Layout, **params: Any) -> Plan:
    return op.plan(layouts[0].device, layouts, op.infer(layouts, **params), **params)


_plan_conversion = partial(plan_conversion, "matmul")


def _plan_halves(x: Layout, y: Layout, out: Layout) -> Plan:
    inner = x.shape[-1]
    half = -(-inner // (2 * MOST_TERMS)) * MOST_TERMS
    first, second = (
        _plan_sums(x._replace(shape=(*x.shape[:-1], k)), y._replace(shape=(*y.shape[:-2], k, y.shape[-1])), out)
        for k in (half, inner - half)
    )
    skips = half * x.strides[-1] * x.dtype.itemsize, half * y.strides[-2] * y.dtype.itemsize
    add = _planned(ADD, out, out)

    def run(inputs: Sequence[Tensor]) -> Any:
        later = [view(t._buffer, t._layout, t._offset + skip) for t, skip in zip(inputs, skips, strict=True)]
        return add([first(inputs), second(later)])

    return run


def _folded(x: Layout, y: Layout) -> tuple[Layout, Layout] | None:
    """Return a stack times one matrix as two matrices, if the stack's strides allow that."""
    shape = math.prod(x.shape[:-1]), x.shape[-1]
    if math.prod(y.shape[:-2]) > 1 or (strides := _shapes.reshaped_strides(x.shape, x.strides, shape)) is None:
        return None
    return x._replace(shape=shape, strides=strides), y._replace(shape=y.shape[-2:], strides=y.strides[-2:])


def _product_shape(x: Layout, y: Layout) -> Shape:
    return *_shapes.broadcast("matmul", [x.shape[:-2], y.shape[:-2]]), x.shape[-2], y.shape[-1]


def _method(x: Layout, y: Layout, dtype: DType) -> Method:
    """Choose as for the folded product, whether or not the strides allow it, so that they do not change the bits."""
    shape = (math.prod(x.shape[:-1]), y.shape[-1]) if math.prod(y.shape[:-2]) == 1 else _product_shape(x, y)
    return choose_method(x.device, dtype, shape, x.shape[-1])


def _problem(x: Layout, y: Layout) -> tuple[Shape, int, Strides, Strides]:
    """Return the result's shape, the inner size, and each operand's strides over the result's stack."""
    x, y = _folded(x, y) or (x, y)
    shape = _product_shape(x, y)
    x_strides, y_strides = (_shapes.broadcast_strides(*t[2:], (*shape[:-2], *t.shape[-2:])) for t in (x, y))
    return shape, x.shape[-1], x_strides, y_strides


def _launch_shares(x: Layout, y: Layout, method: Method, dtype: DType, epilogue: Epilogue | None = None) -> Launch:
    return plan_product(x.device, method, (x.dtype, y.dtype, dtype), *_problem(x, y), epilogue)


def _plan_shares(x: Layout, y: Layout, method: Method, result: Layout) -> Plan:
    check_fits("matmul", result.device, result.dtype, math.prod(result.shape))
    return of_one_launch(_launch_shares(x, y, method, result.dtype), [None, None], result)


def _plan_sums(x: Layout, y: Layout, out: Layout) -> Plan:
    """Plan a product of stacks of matrices, into a flat result. It reads only the inputs' places."""
    device, dtype, (size,), _ = out
    method = _method(x, y, dtype)
    if method.shares == 1:
        return _plan_shares(x, y, method, out)
    # Narrow integers wrap when the result is stored, and a count of true terms is true unless it is 0.
    work = _dtypes.int32 if dtype.kind in "biu" and dtype.itemsize < 4 else _dtypes.widened(dtype)
    sums, partials = Layout.dense(device, work, (size,)), Layout.dense(device, work, (method.shares, size))
    finish, _ = _plan_conversion(sums, dtype)
    if x.shape[-1] > MOST_TERMS and method.shares * size > _MOST_PARTIALS:
        halves = _plan_halves(x, y, sums)
        return lambda inputs: finish([halves(inputs)])
    shares, total = _plan_shares(x, y, method, partials), _planned(SUM, partials, axes=(0,), keepdims=False, dtype=work)
    return lambda inputs: finish([total([shares(inputs)])])


def _as_stacks(x: Layout, y: Layout) -> tuple[Layout, Layout]:
    """Give a vector the axis that it lacks."""
    return (
        x if len(x.shape) > 1 else x._replace(shape=(1, *x.shape), strides=(0, *x.strides)),
        y if len(y.shape) > 1 else y._replace(shape=(*y.shape, 1), strides=(*y.strides, 0)),
    )


def _worth_a_copy(x: Layout, y: Layout, dtype: DType) -> bool:
    """Return whether x's matrices are too short for a tile, and only a copy would fold. A broadcast is never copied."""
    if math.prod(y.shape[:-2]) > 1 or any(size > 1 and not step for size, step in zip(x.shape, x.strides, strict=True)):
        return False
    return x.shape[-2] < _method(x, y, dtype).rows and _folded(x, y) is None


def _as_read(layout: Layout, dtype: DType) -> DType:
    """Return the dtype that the kernels need an operand in. They widen a 16-bit float as they read it."""
    return layout.dtype if _dtypes.widened(layout.dtype) is dtype else dtype


def _in_one_launch(x: Layout, y: Layout, dtype: DType) -> Method | None:
    """Return how a GPU multiplies two stacks, unless it must also convert, copy or add up something."""
    if 0 in x.shape or 0 in y.shape:
        return None
    if any(_as_read(t, dtype) is not t.dtype for t in (x, y)) or _worth_a_copy(x, y, dtype):
        return None
    return method if (method := _method(x, y, dtype)).shares == 1 else None


def _plan_on_gpu(x: Layout, y: Layout, out: Layout) -> Plan:
    copy = _worth_a_copy(*_as_stacks(x, y), out.dtype)
    x_dtype, y_dtype = _as_read(x, out.dtype), _as_read(y, out.dtype)
    (ready_x, x), (ready_y, y) = _plan_conversion(x, x_dtype, copy=copy), _plan_conversion(y, y_dtype)
    multiply = _plan_sums(*_as_stacks(x, y), Layout.dense(out.device, out.dtype, (math.prod(out.shape),)))
    return lambda inputs: view(multiply([ready_x(inputs[:1]), ready_y(inputs[1:])])._buffer, out)


def _suits_blas(layout: Layout) -> bool:
    """Return whether BLAS can read an operand where it lies. NumPy's own loop is slower, and loses more digits."""
    axes = sorted((step, size) for size, step in zip(layout.shape[-2:], layout.strides[-2:], strict=True) if size > 1)
    return all(step > 0 for step, _ in axes) and (len(axes) < 2 or (axes[0][0] == 1 and axes[1][0] >= axes[0][1]))


def _quiet_matmul(*arrays: Any, **options: Any) -> Any:
    return QUIET.copy().run(np.matmul, *arrays, **options)


def _needs_copy(layout: Layout, work: DType) -> bool:
    return _dtypes.is_inexact(work) and not _suits_blas(layout)


def _with_vector(x: Layout, y: Layout) -> VectorProduct | None:
    return VectorProduct.of(*_problem(*_as_stacks(x, y))) if x.dtype is y.dtype is _dtypes.float32 else None


def _plan_with_vector(product: VectorProduct, out: Layout) -> Plan:
    partials = Layout.dense("cpu", out.dtype, (product.shares, *out.shape)) if product.shares > 1 else out
    shares = of_one_launch(product.plan(), [None, None], partials)
    order = slice(None, None, -1 if product.is_matrix_first else 1)
    if partials is out:
        return lambda inputs: shares(inputs[order])
    total = _planned(SUM, partials, axes=(0,), keepdims=False, dtype=out.dtype)
    return lambda inputs: total([shares(inputs[order])])


@plans.cached
def _launch_on_cpu(x: Layout, y: Layout, out: Layout) -> Launch | None:
    work, stacks = _dtypes.widened(out.dtype), _as_stacks(x, y)
    dtypes = x.dtype, y.dtype, out.dtype
    if not x.dtype is y.dtype is work:
        is_widened = all(_dtypes.widened(dtype) is _dtypes.float32 for dtype in dtypes)
        if is_widened and 1 in (problem := _problem(*stacks))[0][-2:]:
            return products.plan_product(dtypes, *problem)
        return None
    if _dtypes.is_inexact(work) and products.is_small(work, *(problem := _problem(*stacks))[:2]):
        return products.plan_product(dtypes, *problem)
    if 0 in x.shape or _needs_copy(x, work) or _needs_copy(y, work) or _with_vector(x, y):
        return None
    # NumPy would make a call for each matrix of the stack.
    if len(x.shape) > 2 and (folded := _folded(*stacks)) and not _needs_copy(folded[0], work):
        (x, y), out = folded, Layout.dense("cpu", work, _product_shape(*folded))
    see_x, see_y, see_out = map(host.plan_glance, (x, y, out))
    return lambda at_x, at_y, at_out: _quiet_matmul(see_x(at_x), see_y(at_y), see_out(at_out))


def _plan_on_cpu(x: Layout, y: Layout, out: Layout) -> Plan:
    if product := _with_vector(x, y):
        return _plan_with_vector(product, out)
    work = _dtypes.widened(out.dtype)
    copy_x, copy_y = _needs_copy(x, work), _needs_copy(y, work)

    def operand(tensor: Tensor, copy: bool) -> NDArray[Any]:
        array = host.converted(host.converted(host.to_array(tensor), out.dtype), work)
        return np.ascontiguousarray(array) if copy else array

    def run(inputs: Sequence[Tensor]) -> Tensor:
        result = np.asarray(_quiet_matmul(operand(inputs[0], copy_x), operand(inputs[1], copy_y), order="C"))
        return host.from_result("matmul", host.converted(result, out.dtype), "cpu", ())

    return run


@dataclass(frozen=True, eq=False, kw_only=True)
class _Matmul(ArrayOp):
    def signature(self, left: Spec, right: Spec) -> Signature:
        x, y = left.shape, right.shape
        if not x or not y:
            raise ValueError(f"matmul: each operand needs an axis, got shapes {x} and {y}; use * for a scalar")
        if x[-1] != y[-2:][0]:
            raise ValueError(f"matmul: shapes {x} and {y} differ in their inner sizes, {x[-1]} and {y[-2:][0]}")
        try:
            batch = _shapes.broadcast("matmul", [x[:-2], y[:-2]])
        except ValueError:
            raise ValueError(f"matmul: shapes {x} and {y} do not broadcast, but for their last two axes") from None
        dtype = _dtypes.promote("matmul", [left.dtype, right.dtype])
        return Signature((dtype, dtype), dtype, (*batch, *x[-2:-1], *y[-2:][1:]))

    def plan_launch(self, node: Node) -> Launch | None:
        """A product is one launch if it needs to convert, copy and add up nothing."""
        x, y = (var.layout for var in node.inputs)
        if 0 in node.layout.shape:
            return None
        if node.device == "cpu":
            return _launch_on_cpu(x, y, node.layout)
        method = _in_one_launch(*(stacks := _as_stacks(x, y)), node.layout.dtype)
        return method and _launch_shares(*stacks, method, node.layout.dtype)

    def with_epilogue(self, node: Node) -> Callable[[Epilogue], Launch] | None:
        """Only a product with a vector takes one: a launch is much of its time, and its kernel compiles quickly."""
        x, y = _as_stacks(*(var.layout for var in node.inputs))
        if node.device == "cpu" or not (method := _in_one_launch(x, y, node.layout.dtype)):
            return None
        if not isinstance(method.kernel, Dots) or math.prod(node.layout.shape) not in (x.shape[-2], y.shape[-1]):
            return None
        return partial(_launch_shares, x, y, method, node.layout.dtype)

    def plan_steps(self, node: Node) -> Plan:
        (x, y), out = (var.layout for var in node.inputs), node.layout
        if 0 in x.shape or 0 in y.shape:
            zeros = FULL.plan(out.device, [ScalarType(bool)], Signature((out.dtype,), out.dtype, out.shape))
            return lambda inputs: zeros([False])
        return (_plan_on_cpu if out.device == "cpu" else _plan_on_gpu)(x, y, out)


def hermitian(x: Tensor) -> Tensor:
    """Return the conjugate transpose of each matrix. That of a real one is a view."""
    return matrix_transpose(adjoint(x))


def _as_matrices(g: Tensor, x_rank: int, y_rank: int) -> Tensor:
    """Give a product's gradient the axes that its vector operands lack."""
    missing = [axis for axis, rank in ((-2, x_rank), (-1, y_rank)) if rank == 1]
    return expand_dims(g, missing) if missing else g


def _batch_product(left: Tensor, right: Tensor, shape: Shape) -> Tensor:
    """Return `left @ right`, with its batch added up to a shape."""
    if len(shape) == 2 and left.ndim == right.ndim > 2 and left.shape[:-2] == right.shape[:-2]:
        # The batch joins the inner axis, so that a shared matrix's gradient is not stored once for each use.
        inner = math.prod(right.shape[:-1])
        return matmul(reshape(left.mT, (inner, shape[0])).mT, reshape(right, (inner, shape[1])))
    product = matmul(left, right)
    return product if product.shape == shape else sum_to(product, shape)


def _x_gradient(g: Tensor, y: Tensor, shape: Shape) -> Tensor:
    right = hermitian(y if y.ndim > 1 else expand_dims(y, 1))
    matrices = shape if len(shape) > 1 else (1, *shape)
    return reshape(_batch_product(_as_matrices(g, len(shape), y.ndim), right, matrices), shape)


def _y_gradient(g: Tensor, x: Tensor, shape: Shape) -> Tensor:
    left = hermitian(x if x.ndim > 1 else expand_dims(x, 0))
    matrices = shape if len(shape) > 1 else (*shape, 1)
    return reshape(_batch_product(left, _as_matrices(g, x.ndim, len(shape)), matrices), shape)


MATMUL = _Matmul(name="matmul", inputs=("x", "y"), gradients={"x": _x_gradient, "y": _y_gradient})


def matmul(x1: TensorLike, x2: TensorLike, /) -> Tensor:
    """Return the matrix product over the last two axes. The other axes broadcast, and a 1-d operand is a vector.

    Integers wrap, and bools give whether any term is true. 16-bit floats are computed in float32, and rounded once.
    On the CPU, BLAS does the work of all but small products, and some with a vector.
    """
    return apply(MATMUL, x1, x2)
