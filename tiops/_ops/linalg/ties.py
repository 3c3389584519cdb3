"""Lets the gradient rules see that a loss weighs vectors by equal values, so that it gets NaN and no wrong number.

Where values are equal, the gradient has a block for them, and their own gradients are only its diagonal. So the rules
give NaN if those are not all 0 and the loss uses the vectors. Two things could hide that: a block whose diagonal
happens to be 0, which `tilted` prevents, and values from another call than the vectors, which `linked` finds.
"""

import math
import weakref
from functools import partial
from typing import Any

import numpy as np

from tiops import _dtypes
from tiops._dispatch import interpreters
from tiops._dispatch.apply import apply
from tiops._dispatch.op import Op, Rule
from tiops._ops.create.filled import positions, zeros
from tiops._ops.elementwise.comparison import where
from tiops._ops.linalg.lapack import Array, Unpack, is_differentiated
from tiops._ops.linalg.matrices import are_close, as_column, as_factor
from tiops._runtime.process.locks import Recent
from tiops._tensor import host
from tiops._tensor.tensor import Tensor, TensorLike


def tilted(vectors: Array, values: Array, seed: int = 0) -> Array:
    """Mix the columns of equal values, by far less than a rounding, so that each one sees all of their block."""
    if not values.size or not (tied := _tied(values, zero=True)[..., None, :]).any():
        return vectors
    real, imag = np.random.default_rng(seed).uniform(1, 2, (2, *vectors.shape[-2:]))
    noise = (real + 1j * imag if vectors.dtype.kind == "c" else real) * float(np.finfo(vectors.dtype).eps) ** 2
    tilt = vectors @ (noise[: values.shape[-1]] * (are_close(values) & tied))
    if vectors.shape[-2] > vectors.shape[-1]:
        tilt += (noise - vectors @ (vectors.conj().mT @ noise)) * (values == 0)[..., None, :]
    return np.where(tied, vectors + tilt, vectors).astype(vectors.dtype)


def _tied(values: Any, zero: bool) -> Any:
    """Return which values equal another or, with `zero`, those of the space that the vectors leave out."""
    return (are_close(values).sum(-1) > 1) | (values == 0) & zero


def _copy_with(rule: Rule) -> Op:
    """Return an op that copies its first input, and gives the second a gradient by a rule."""
    return Unpack(name="tie", inputs=("packed", "x"), gradients={"packed": lambda g: g, "x": rule})


def _copied(op: Op, tensor: Tensor, other: Tensor, **params: Any) -> Tensor:
    return apply(op, tensor, other, start=0, dtype=tensor.dtype, to=tensor.shape, **params)


def _flag(which: int, raised: Tensor) -> Tensor:
    return as_column(raised) & (positions(2, _dtypes.int32, raised.device) == which)


# A gate has two numbers for each matrix. Their gradients count the uses of its equal values, and of its vectors.
_GATE = _copy_with(
    lambda g, shape: where(as_factor((g != 0).all(-1)), math.nan, zeros(shape, g.dtype, device=g.device))
)
# A call whose own vectors are used answers for its values itself, and knows more.
_CALL = _copy_with(lambda g: _flag(0, g[..., 0] != 0) & (g[..., 1:] == 0) | _flag(1, g[..., 1] != 0))
_VALUES = _copy_with(lambda g, out, zero: _flag(0, (_tied(out, zero) & (g != 0)).any(-1)))
_VECTORS = _copy_with(lambda g: _flag(1, ~zeros(g.shape[:-2], bool, device=g.device)))
_gates: Recent[tuple[int, int], Any] = Recent(16)  # by the matrices' place on the tape; a tracer has its own


def linked(x: TensorLike, values: Tensor, *vectors: Tensor) -> list[Tensor]:
    """Return dense results of a decomposition of x, tied on the tape to those of its other decompositions."""
    if not isinstance(x, Tensor) or not is_differentiated(x) or not values.size:
        return [values, *vectors]
    tracer, zero = interpreters.evaluator() if interpreters.is_tracing() else None, x.shape[-2] != x.shape[-1]
    if tracer is None and not _tied(host.to_array(values), zero).any():
        return [values, *vectors]
    gates = _gates if tracer is None else vars(tracer).setdefault("gates", Recent(1 << 16))
    blank = zeros((*x.shape[:-2], 2), _dtypes.float32, device=x.device)
    key = id(x if x._node is None else x._node), x._buffer.version  # until it is freed, the gate keeps that alive
    gate, _ = gates.get(key, (None, None))
    if gate is None or gate._node.freed:
        gate = _copied(_GATE, blank, x)
        gates.add(key, (gate, None if tracer else weakref.ref(x, partial(gates.pop, key))))
    call = _copied(_CALL, blank, gate)
    return [_copied(_VALUES, values, call, zero=zero), *(_copied(_VECTORS, part, call) for part in vectors)]
