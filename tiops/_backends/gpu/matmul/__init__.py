"""The matrix product on a GPU: which kernel takes it, and among how many groups its terms are shared out.

Both follow from the shapes alone, and so does the order of every sum. So strides do not change a result's bits.
"""

import math
from typing import NamedTuple

from tiops import _dtypes
from tiops._backends.gpu.matmul.dots import Dots, team_size
from tiops._backends.gpu.matmul.multiply import MOST_TERMS, FixedSums, NativeSums
from tiops._backends.gpu.matmul.problem import Axis, Product
from tiops._backends.gpu.matmul.tiles import Tiles
from tiops._backends.gpu.workgroup import plan_groups
from tiops._backends.walk import Epilogue, Launch
from tiops._dtypes import DType
from tiops._shapes import Shape, Strides, contiguous_strides, merge_axes

_FEWEST_TERMS = 128  # of a thread, below which a further share costs more to store and add than it saves
_BUSY = 1 << 14  # threads that keep a GPU busy without further shares


class _Kernels(NamedTuple):
    tiles: Tiles
    dots: Dots
    gain: int  # about how many times fewer instructions a term takes in a full tile


_NATIVE_DOTS = Dots(NativeSums(1, 4))
# By the bytes of a number. A lane's sums and totals take 64 of an Apple GPU's 128 registers.
_NATIVE = {
    4: _Kernels(Tiles(NativeSums(32, 32), rows=8, columns=4, down=8, across=16, unrolled=8), _NATIVE_DOTS, 8),
    8: _Kernels(Tiles(NativeSums(16, 16), rows=4, columns=4, down=8, across=16), _NATIVE_DOTS, 4),
    16: _Kernels(Tiles(NativeSums(8, 16), rows=4, columns=2, down=8, across=16), _NATIVE_DOTS, 4),
}
_FIXED = {
    _dtypes.float64: _Kernels(Tiles(FixedSums(4, 16), rows=2, columns=2, down=16, across=16), Dots(FixedSums(1, 4)), 3),
    _dtypes.complex128: _Kernels(Tiles(FixedSums(4, 8), rows=2, columns=2, down=8, across=8), Dots(FixedSums(1, 2)), 2),
}


def _kernels_for(device: str, dtype: DType, inner: int) -> _Kernels:
    if dtype not in _FIXED or device == "cuda":
        return _NATIVE[max(dtype.itemsize, 4)]
    if dtype is _dtypes.float64 and inner == 1:  # the bound on a lone term's error leaves room for one rounding alone
        return _FIXED[dtype]._replace(dots=Dots(NativeSums(1, 1)), gain=0)
    return _FIXED[dtype]


class Method(NamedTuple):
    kernel: Tiles | Dots
    team: int  # lanes of a group that share an output's terms
    terms: int  # in a share of the inner axis; each share has a result of its own
    shares: int

    @property
    def rows(self) -> int:
        """The fewest rows of a matrix with which no lane idles."""
        return self.kernel.shape[0] if isinstance(self.kernel, Tiles) else 1


def choose_method(device: str, dtype: DType, shape: Shape, inner: int) -> Method:
    """Choose for a result of a shape, of which no size is 0."""
    tiles, dots, gain = _kernels_for(device, dtype, inner)
    count = math.prod(-(-size // side) for size, side in zip(shape[-2:], tiles.shape, strict=True))
    kernel: Tiles | Dots
    if count * math.prod(tiles.shape) <= gain * math.prod(shape[-2:]):
        kernel, team, threads = tiles, 1, math.prod(shape[:-2]) * count * tiles.lanes
    else:
        kernel, team = dots, team_size(math.prod(shape), inner)
        threads = math.prod(shape) * team
    shares = max(-(-inner // (team * MOST_TERMS)), min(inner // (team * _FEWEST_TERMS), _BUSY // threads))
    slab = team * kernel.sums.depth
    terms = -(-inner // (shares * slab)) * slab
    return Method(kernel, team, terms, -(-inner // terms))


def plan_product(
    device: str,
    method: Method,
    dtypes: tuple[DType, DType, DType],
    shape: Shape,
    inner: int,
    x: Strides,
    y: Strides,
    epilogue: Epilogue | None = None,
) -> Launch:
    """Return a launch that takes x, y, and dense memory for each share's result, in these dtypes.

    The strides are over the shape's batch axes, and then over each operand's own last two. Only dots without
    a batch or shares take an epilogue, whose inputs and outputs then come in place of the result.
    """
    (*batch, m, n), out = shape, contiguous_strides((method.shares, *shape))
    sizes, strides = merge_axes(tuple(batch), [x[:-2], y[:-2], out[1:-2]])
    axes = Axis(m, x[-2], 0, n), Axis(n, 0, y[-1], 1), Axis(inner, x[-1], y[-2], out[0])
    product = Product(dtypes, [*map(Axis, sizes, *strides)], *axes, method.terms)
    kernel = method.kernel
    job = kernel.job(product) if isinstance(kernel, Tiles) else kernel.job(product, method.team, epilogue)
    launch, starts = plan_groups(device, job), [0 for operand in job.operands if operand.dtype is None]
    return lambda *arguments: launch(*starts, *arguments)
