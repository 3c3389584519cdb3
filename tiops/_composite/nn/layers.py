"""Layers of neural networks, with PyTorch's arguments."""

from tiops import _dtypes
from tiops._composite import softmax as scipy_like
from tiops._composite.parts import as_float, check_share, widened
from tiops._dispatch.symbols import compute
from tiops._ops.create.conversion import astype
from tiops._ops.elementwise.comparison import where
from tiops._ops.random.sampling import rand
from tiops._shapes import AxisLike
from tiops._tensor.tensor import Tensor, TensorLike
from tiops._transforms.jit.function import jit


def _axis(op: str, axis: AxisLike, dim: AxisLike) -> AxisLike:
    if dim is not None and axis != -1:
        raise ValueError(f"{op}: dim and axis are one argument; give only one of them")
    return axis if dim is None else dim


def softmax(x: TensorLike, axis: AxisLike = -1, *, dim: AxisLike = None) -> Tensor:
    """Return `exp(x) / sum(exp(x))` along an axis, by default the last. PyTorch calls that `dim`."""
    return scipy_like.softmax(x, _axis("softmax", axis, dim))


def log_softmax(x: TensorLike, axis: AxisLike = -1, *, dim: AxisLike = None) -> Tensor:
    """Return `log(softmax(x))` along an axis, by default the last. PyTorch calls that `dim`."""
    return scipy_like.log_softmax(x, _axis("log_softmax", axis, dim))


def _gain(p: float) -> float:
    return 1 / (1 - p) if p < 1 else 0.0


@jit
def _dropout(x: Tensor, p: float) -> Tensor:
    kept, (x, dtype) = rand(x.shape, _dtypes.float32, device=x.device) >= p, widened(x)
    return astype(where(kept, x * compute(_gain, p), 0), dtype, copy=False)


def dropout(x: TensorLike, p: float = 0.5, training: bool = True) -> Tensor:
    """Set each element to 0 with probability p, and divide the rest by 1 - p. If not training, return x itself."""
    tensor, share = as_float("dropout", x), check_share("dropout", "p", p)
    return _dropout(tensor, share) if training else tensor
