"""Bits, eight to a byte."""

from tiops import _shapes
from tiops._dispatch.apply import as_tensor
from tiops._dtypes import uint8
from tiops._ops.create.filled import positions
from tiops._ops.shape.repeating import pad
from tiops._ops.shape.views import moveaxis, reshape, sliced
from tiops._tensor.tensor import Tensor, TensorLike


def _rows(op: str, x: Tensor, axis: int | None, bitorder: str) -> tuple[Tensor, Tensor]:
    """Return an array with an axis last, and the place in its byte of each of eight bits."""
    if bitorder not in ("big", "little"):
        raise ValueError(f"{op}: bitorder must be 'big' or 'little', got {bitorder!r}")
    x, places = reshape(x, -1) if axis is None or not x.ndim else x, positions(8, uint8, x.device)
    return moveaxis(x, _shapes.parse_axis(op, axis or 0, x.ndim), -1), 7 - places if bitorder == "big" else places


def _lengthened(rows: Tensor, extra: int) -> Tensor:
    return pad(rows, [*[(0, 0)] * (rows.ndim - 1), (0, extra)])


def packbits(a: TensorLike, /, axis: int | None = None, bitorder: str = "big") -> Tensor:
    """Pack the truth of bools or integers into uint8 along an axis, or flattened. Zeros fill the last byte."""
    if (tensor := as_tensor("packbits", a)).dtype.kind not in "biu":
        raise TypeError(f"packbits: unsupported dtype {tensor.dtype}; it takes bools and integers")
    rows, places = _rows("packbits", tensor != 0, axis, bitorder)
    count = (rows.shape[-1] + 7) // 8
    bits = reshape(_lengthened(rows, 8 * count - rows.shape[-1]), (*rows.shape[:-1], count, 8))
    return moveaxis((bits.astype(uint8) << places).sum(-1, uint8), -1, axis or 0)


def unpackbits(a: TensorLike, /, axis: int | None = None, count: int | None = None, bitorder: str = "big") -> Tensor:
    """Undo `packbits`, as uint8. It keeps `count` bits, with zeros for any beyond, or drops `-count` from the end."""
    if (tensor := as_tensor("unpackbits", a)).dtype != uint8:
        raise TypeError(f"unpackbits: unsupported dtype {tensor.dtype}; it takes uint8")
    rows, places = _rows("unpackbits", tensor, axis, bitorder)
    bits = reshape(rows[..., None] >> places & 1, (*rows.shape[:-1], size := 8 * rows.shape[-1]))
    if count is not None:
        if count < -size:
            raise ValueError(f"unpackbits: count is {count}, but there are only {size} bits")
        bits = _lengthened(bits, count - size) if count > size else sliced(bits, {-1: slice(count)})
    return moveaxis(bits, -1, axis or 0)
