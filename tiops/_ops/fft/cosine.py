"""The discrete cosine and sine transforms, of types 1 to 4. SciPy computes them on the CPU.

On a GPU, each is the real part of a Fourier transform with weights on both sides. Where the samples lie at half steps
they are interleaved (Makhoul, 1980), which puts them at quarter steps of a transform that is no longer than they are.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tiops import _dtypes, _shapes
from tiops._backends.gpu.fft.plan import Array, Side, Transform, plan_transforms
from tiops._backends.gpu.fft.tables import Factors, Table, turned
from tiops._dispatch.apply import apply, as_tensor
from tiops._dispatch.kinds.array import LibraryCall, launched
from tiops._dispatch.op import Signature
from tiops._ops.create.conversion import astype
from tiops._ops.create.filled import positions
from tiops._ops.elementwise.comparison import where
from tiops._ops.fft import fourier
from tiops._ops.fft.fourier import OPPOSITE, Axes, Norm
from tiops._runtime.memory.limits import check_fits
from tiops._shapes import AxisLike, Shape
from tiops._tensor.tensor import Layout, Tensor, TensorLike

_TRANSPOSED = {1: 1, 2: 3, 3: 2, 4: 4}  # which is also the type of the inverse


class _Form(NamedTuple):
    is_sine: bool
    type: int
    is_orthogonal: bool

    @property
    def name(self) -> str:
        return "dst" if self.is_sine else "dct"

    def transposed(self) -> "_Form":
        return self._replace(type=_TRANSPOSED[self.type])

    def period(self, n: int) -> int:
        """Return the number of points in the symmetric signal that n of them stand for."""
        return 2 * (n if self.type != 1 else n + 1 if self.is_sine else n - 1)

    def ends(self, n: int) -> list[int]:
        """Return the inputs that lie on an axis of that symmetry, and so count only once."""
        if self.type == 3:
            return [n - 1 if self.is_sine else 0]
        return [0, n - 1] if self.type == 1 and not self.is_sine else []

    def quarters(self) -> tuple[int, int]:
        """Return a and b, such that input j and result k meet at `(j + a / 4) * (k + b / 4)` turns over the length."""
        whole = 4 * self.is_sine
        return {1: (whole, whole), 2: (1, whole), 3: (whole, 1), 4: (1, 2)}[self.type]


def _weights(form: _Form, n: int, length: int, is_input: bool) -> Factors:
    k, (a, b) = np.arange(length), form.quarters()
    weights = turned(k * b, 4 * length) if is_input else turned(a * (4 * k + b), 16 * length) * 1j**form.is_sine
    own, other = (a, b) if is_input else (b, a)
    if own == 1 and (other == 2) != form.is_sine:  # the interleaved terms that are mirrored change their sign
        weights[(n + 1) // 2 :] *= -1
    ends = (form if is_input else form.transposed()).ends(n)
    weights[ends] *= math.sqrt(0.5) if form.is_orthogonal else 0.5 if is_input else 1
    return weights


def _along(form: _Form, axis: int, n: int) -> Transform:
    length = form.period(n) if form.type == 1 else n
    source, target = (
        Side("interleaved" if own == 1 else "plain", weights=Table(_weights, (form, n, length, is_input)))
        for own, is_input in zip(form.quarters(), (True, False), strict=True)
    )
    return Transform(axis, length, n, source, target, is_real=True)


def _rule(op: str, x: Layout, *, axes: Axes, lengths: Shape, **params: Any) -> Signature:
    dtype = fourier.working_dtype(op, x.dtype)
    return Signature((dtype,), dtype, fourier.resized(x.shape, axes, lengths))


def _on_cpu(x: NDArray[Any], *, axes: Axes, lengths: Shape, norm: Norm, form: _Form) -> Any:
    options = {"type": form.type, "s": lengths, "axes": axes, "norm": norm, "orthogonalize": form.is_orthogonal}
    if x.dtype.kind == "c":  # SciPy would ignore `orthogonalize`
        parts = fourier.in_scipy(f"{form.name}n", x[..., None].view(x.real.dtype), **options)
        return np.ascontiguousarray(parts).view(x.dtype)[..., 0]
    return fourier.in_scipy(f"{form.name}n", x, **options)


def _on_gpu(x: Layout, *, axes: Axes, lengths: Shape, norm: Norm, form: _Form) -> Callable[[Tensor], Tensor] | None:
    out, source = Layout.dense(x.device, x.dtype, fourier.resized(x.shape, axes, lengths)), Array(*x[1:])
    if x.device == "cpu":
        check_fits(form.name, "cpu", x.dtype, math.prod(out.shape))
        return None
    if x.dtype.kind == "c":  # its two parts are one more axis of the batch
        source = Array(_dtypes.real_of(x.dtype), (*x.shape, 2), (*(2 * stride for stride in x.strides), 1))
    transforms = [_along(form, axis, n) for axis, n in zip(axes, lengths, strict=True)]
    scale = 2 ** len(axes) * fourier.forward_scale(norm, math.prod(map(form.period, lengths)))
    launch = plan_transforms(form.name, x.device, source, transforms, scale)
    return lambda tensor: launched(launch, [tensor], out)[0]


def _ends_times(factor: float, x: Tensor, axes: Axes, form: _Form) -> Tensor:
    for axis in () if form.is_orthogonal else axes:
        if ends := form.ends(x.shape[axis]):
            index = positions((x.shape[axis], *[1] * (x.ndim - 1 - axis)), _dtypes.int64, x.device)
            x = where((index == ends[0]) | (index == ends[-1]), x * factor, x)
    return x


def _gradient(g: Tensor, shape: Shape, axes: Axes, lengths: Shape, norm: Norm, form: _Form) -> Tensor:
    """Unless it is orthogonal, a transform halves its input's ends, and so does the transposed type."""
    other = form.transposed()
    result = apply(COSINE, _ends_times(2.0, g, axes, other), axes=axes, lengths=lengths, norm=norm, form=other)
    return fourier.cut(_ends_times(0.5, result, axes, form), {axis: shape[axis] for axis in axes})


COSINE: LibraryCall = LibraryCall(name="dct", rule=_rule, function=_on_cpu, kernels=_on_gpu, gradients={"x": _gradient})


def transform(
    op: str,
    x: TensorLike,
    type_: int,
    s: Sequence[int] | None,
    axes: AxisLike,
    norm: Norm | None,
    orthogonalize: bool | None,
) -> Tensor:
    """The op's name says whether it is an inverse, and whether of sines."""
    tensor, norm = as_tensor(op, x), fourier.parse_norm(op, norm)
    if (chosen := _shapes.integers(op, "type", [type_])[0]) not in _TRANSPOSED:
        raise ValueError(f"{op}: type must be 1, 2, 3 or 4, got {type_}")
    form = _Form("dst" in op, chosen, norm == "ortho" if orthogonalize is None else bool(orthogonalize))
    if op.startswith("i"):
        form, norm = form.transposed(), OPPOSITE[norm]
    if not (lengths := fourier.parse_lengths(op, tensor, s, axes)):
        return astype(tensor, fourier.working_dtype(op, tensor.dtype))
    if form.type == 1 and not form.is_sine and min(lengths.values()) < 2:
        raise ValueError(f"{op}: type 1 needs at least two points, got lengths {tuple(lengths.values())}")
    sizes = tuple(lengths.values())
    return apply(COSINE, fourier.cut(tensor, lengths), axes=tuple(lengths), lengths=sizes, norm=norm, form=form)
