"""Lambert's W."""

from tiops import _dtypes
from tiops._dispatch import promotion
from tiops._dispatch.apply import apply
from tiops._dispatch.kinds.elementwise import Elementwise
from tiops._math.special import lambert
from tiops._ops.elementwise.comparison import where
from tiops._ops.elementwise.exponential import exp
from tiops._ops.elementwise.parts import adjoint
from tiops._scalar.widening import rounded_once
from tiops._tensor.tensor import Tensor, TensorLike


def _on_branch(op: str, given: promotion.Given) -> promotion.Chosen:
    if given[0] is not int and (isinstance(given[0], type) or given[0].kind not in "iu"):
        raise TypeError(f"{op}: the branch k must be an integer, or a tensor of integers")
    dtype = _dtypes.complex_of(promotion.inexact(op, given[1:])[1])
    return (_dtypes.real_of(dtype), dtype), dtype


def _gradient(g: Tensor, z: Tensor, out: Tensor) -> Tensor:
    """exp(-w) / (1 + w). The exponential would magnify the rounding of a large w, and is also w / z."""
    small = abs(out) < 1
    return g * adjoint(where(small, exp(-where(small, out, 0)), out / where(small, 1, z)) / (1 + out))


LAMBERTW = Elementwise(
    name="lambertw",
    inputs=("k", "z"),
    promote=_on_branch,
    scalar={"c": rounded_once(lambert.lambertw)},
    gradients={"k": None, "z": _gradient},
)


def lambertw(z: TensorLike, k: TensorLike = 0, tol: float = 1e-8) -> Tensor:
    """Return the complex `w` on branch `k` with `w * exp(w) == z`, within 8 ULP of its modulus, whatever `tol` is."""
    return apply(LAMBERTW, k, z)
