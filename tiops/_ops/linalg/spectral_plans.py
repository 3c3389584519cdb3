"""The launches of `qr`, `eigh`, `svd` and `pinv` on a GPU. Each plan is None for matrices that go to the host."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

from tiops import _dtypes, _shapes
from tiops._backends.gpu.linalg.spectral import householder, iteration, scaling
from tiops._backends.gpu.linalg.spectral.householder import BIDIAGONAL, TRIANGULAR, TRIDIAGONAL, Reduction
from tiops._backends.walk import Launch
from tiops._dispatch.kinds.array import launched
from tiops._dtypes import DType
from tiops._runtime.memory.limits import check_fits
from tiops._tensor.tensor import Layout, Tensor

Plan: TypeAlias = Callable[..., Any]

# A thread's work grows as their product, and must stay within lavapipe's loop iterations and a GPU's watchdog.
SHORTER_SIDE, LONGER_SIDE = 64, 256


def has_kernels(x: Layout) -> bool:
    return x.device != "cpu" and min(x.shape[-2:]) <= SHORTER_SIDE and max(x.shape[-2:]) <= LONGER_SIDE


class _Reduced(NamedTuple):
    betas: Tensor
    matrices: Tensor
    exponents: Tensor
    reflectors: Tensor


class _Stack:
    """Plans the steps that the decompositions of some matrices share."""

    def __init__(self, op: str, x: Layout, form: int, *, transposed: bool = False, conjugated: bool = False) -> None:
        self._op, self.x, self.batch, self.real = op, x, x.shape[:-2], _dtypes.real_of(x.dtype)
        order = slice(None, None, -1 if transposed else 1)
        rows, columns = x.shape[-2:][order]
        self.reduction = reduction = Reduction(x.dtype, math.prod(self.batch), rows, columns, form)
        steps = max(reduction.steps, 1)  # no buffer is empty
        self._reflectors, self._betas = self.each(x.dtype, steps, rows), self.each(self.real, steps)
        self._exponents, self._matrices = self.each(_dtypes.int32, columns), self.each(x.dtype, rows, columns)
        strides = x.strides[:-2] + x.strides[-2:][order]
        self._scale = scaling.plan_scaling(op, x.device, reduction, self.batch, strides, conjugated)
        self._steps = householder.plan_reduction(x.device, reduction)

    def each(self, dtype: DType, *shape: int) -> Layout:
        """Return the layout of an array for each matrix."""
        check_fits(self._op, self.x.device, dtype, math.prod((*self.batch, *shape)))
        return Layout.dense(self.x.device, dtype, (*self.batch, *shape))

    def reduced(self, x: Tensor) -> _Reduced:
        exponents, matrices = launched(self._scale, [x], self._exponents, self._matrices)
        reflectors, betas = launched(self._steps[0], [matrices], self._reflectors, self._betas)
        for step in self._steps[1:]:
            step(*(part._buffer.at(0) for part in (matrices, reflectors, betas)))
        return _Reduced(betas, matrices, exponents, reflectors)

    def plan_values(self, *, vectors: bool) -> Callable[[_Reduced], Sequence[Tensor]]:
        """The function gives the rotations, the scaled values and the values."""
        size, sides = self.reduction.columns, 1 + (self.reduction.form == BIDIAGONAL)
        launch = iteration.plan_iteration(self.x.device, self.reduction, vectors=vectors)
        values, rotations = self.each(self.real, size), self.each(self.real, sides * size * size if vectors else 1)
        return lambda reduced: launched(launch, reduced[:3], rotations, values, values)

    def plan_vectors(self, count: int, *, right: bool = False, as_rows: bool = False) -> Plan:
        """The function takes the reflectors and the rotations."""
        launch = householder.plan_product(self.x.device, self.reduction, count, right=right, transposed=as_rows)
        length = self.reduction.columns if right else self.reduction.rows
        return _giving(launch, self.each(self.x.dtype, *((count, length) if as_rows else (length, count))))


def _giving(launch: Launch, layout: Layout) -> Plan:
    return lambda *inputs: launched(launch, inputs, layout)[0]


def plan_qr(x: Layout, *, complete: bool = False) -> Plan | None:
    if not has_kernels(x):
        return None
    stack, count = _Stack("qr", x, TRIANGULAR), x.shape[-2] if complete else min(x.shape[-2:])
    q = stack.plan_vectors(count)
    r = _giving(scaling.plan_triangle(x.device, stack.reduction, count), stack.each(x.dtype, count, x.shape[-1]))

    def run(x: Tensor) -> list[Tensor]:
        betas, matrices, exponents, reflectors = stack.reduced(x)
        return [q(reflectors, betas), r(matrices, betas, exponents)]

    return run


def _plan_values_alone(stack: _Stack) -> Plan:
    values = stack.plan_values(vectors=False)
    return lambda x: values(stack.reduced(x))[-1]


def plan_eigvalsh(x: Layout, upper: bool) -> Plan | None:
    if not has_kernels(x):
        return None
    return _plan_values_alone(_Stack("eigvalsh", x, TRIDIAGONAL, transposed=upper, conjugated=upper))


def plan_eigh(x: Layout, upper: bool, eps: float) -> Plan | None:
    if not has_kernels(x):
        return None
    stack = _Stack("eigh", x, TRIDIAGONAL, transposed=upper, conjugated=upper)
    iterate, vectors = stack.plan_values(vectors=True), stack.plan_vectors(x.shape[-1])

    def run(x: Tensor) -> list[Tensor]:
        rotations, _, values = iterate(reduced := stack.reduced(x))
        return [values, vectors(reduced.reflectors, rotations)]

    return run


def _bidiagonal(op: str, x: Layout) -> _Stack:
    """A wide matrix is transposed, so its two sides change places."""
    return _Stack(op, x, BIDIAGONAL, transposed=x.shape[-2] < x.shape[-1])


def plan_svdvals(x: Layout) -> Plan | None:
    return _plan_values_alone(_bidiagonal("svdvals", x)) if has_kernels(x) else None


def _plan_singular(stack: _Stack, *, full: bool) -> Callable[[Tensor], list[Tensor]]:
    """The function gives U, the values and Vh, and then the scaled values and their exponents."""
    rows, columns = stack.x.shape[-2:]
    iterate, size = stack.plan_values(vectors=True), min(rows, columns)
    u = stack.plan_vectors(rows if full else size, right=rows < columns)
    vh = stack.plan_vectors(columns if full else size, right=rows >= columns, as_rows=True)

    def run(x: Tensor) -> list[Tensor]:
        rotations, scaled, values = iterate(reduced := stack.reduced(x))
        return [u(reduced.reflectors, rotations), values, vh(reduced.reflectors, rotations), scaled, reduced.exponents]

    return run


def plan_svd(x: Layout, *, full: bool = False) -> Plan | None:
    if not has_kernels(x):
        return None
    run = _plan_singular(_bidiagonal("svd", x), full=full)
    return lambda x: run(x)[:3]


def plan_pinv(x: Layout, rtol: Layout, truncated: bool) -> Plan | None:
    if not has_kernels(x):
        return None
    stack = _bidiagonal("pinv", x)
    decompose, strides = _plan_singular(stack, full=False), _shapes.broadcast_strides(*rtol[2:], stack.batch)
    launch = scaling.plan_pseudo_inverse(x.device, x.dtype, x.shape, strides)
    inverse = _giving(launch, stack.each(x.dtype, x.shape[-1], x.shape[-2]))

    def run(x: Tensor, rtol: Tensor) -> list[Tensor]:
        u, values, vh, scaled, exponents = decompose(x)
        return [inverse(rtol, u, scaled, vh, exponents), values]

    return run
