"""Layers that are random in training. Each call then takes one draw."""

from tiops import _dtypes
from tiops._composite.nn.arguments import number
from tiops._composite.parts import as_float, widened
from tiops._dispatch.apply import apply
from tiops._dispatch.symbols import compute
from tiops._ops.create.conversion import astype
from tiops._ops.elementwise.comparison import where
from tiops._ops.nn.calling import applied, takes_x
from tiops._ops.nn.piecewise import PRELU
from tiops._ops.random.sampling import rand
from tiops._tensor.tensor import Tensor, TensorLike
from tiops._transforms.jit.function import jit


def dropout_gain(p: float) -> float:
    return 1 / (1 - p) if p < 1 else 0.0


@jit
def _dropout(x: Tensor, p: float, spared: int) -> Tensor:
    """The last axes that are `spared` a draw of their own are dropped whole."""
    shape = (*x.shape[: x.ndim - spared], *[1] * spared)
    kept, (x, dtype) = rand(shape, _dtypes.float32, device=x.device) >= p, widened(x)
    return astype(where(kept, x * compute(dropout_gain, p), 0), dtype, copy=False)


def _dropped(op: str, input: TensorLike, p: float, training: bool, inplace: bool, ranks: dict[int, int]) -> Tensor:
    """`ranks` has the ranks that a channel dropout takes, with a channel's rank for each."""
    x, share = as_float(op, input), number(op, "p", p, 0, 1)
    if ranks and x.ndim not in ranks:
        raise ValueError(f"{op}: the input needs {' or '.join(map(str, ranks))} axes, got shape {x.shape}")
    spared = ranks.get(x.ndim, 0)
    return applied(op, inplace, lambda x: _dropout(x, share, spared), input if inplace else x) if training else x


@takes_x
def dropout(input: TensorLike, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """Set each element to 0 with probability p, and divide the rest by 1 - p. If not training, return x itself."""
    return _dropped("dropout", input, p, training, inplace, {})


def dropout1d(input: TensorLike, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """As `dropout`, for whole channels of `(N, C, L)`, which may lack N."""
    return _dropped("dropout1d", input, p, training, inplace, {2: 1, 3: 1})


def dropout2d(input: TensorLike, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """As `dropout`, for whole channels of `(N, C, H, W)`. As in PyTorch, three axes are read as `(N, C, L)`."""
    return _dropped("dropout2d", input, p, training, inplace, {3: 1, 4: 2})


def dropout3d(input: TensorLike, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """As `dropout`, for whole channels of `(N, C, D, H, W)`, which may lack N."""
    return _dropped("dropout3d", input, p, training, inplace, {4: 3, 5: 3})


@jit
def _rrelu(x: Tensor, lower: float, width: float, training: bool) -> Tensor:
    x, dtype = widened(x)
    share = astype(rand(x.shape, _dtypes.float32, device=x.device), x.dtype) if training else 0.5
    return astype(apply(PRELU, x, share * width + lower), dtype, copy=False)


def rrelu(
    input: TensorLike, lower: float = 1 / 8, upper: float = 1 / 3, training: bool = False, inplace: bool = False
) -> Tensor:
    """Return `leaky_relu` with slopes that are drawn evenly between two bounds, or if not training, their mean."""
    x, lower = as_float("rrelu", input), number("rrelu", "lower", lower)
    width = number("rrelu", "upper - lower", number("rrelu", "upper", upper) - lower, 0)
    return applied("rrelu", inplace, lambda x: _rrelu(x, lower, width, bool(training)), input if inplace else x)
