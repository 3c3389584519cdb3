"""Einstein summation, as diagonals, sums and a `matmul` for each pair of operands."""

import itertools
import math
import re
import string
from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple, TypeAlias

from tiops import _dtypes, _shapes
from tiops._dispatch import literals
from tiops._dtypes import DTypeLike
from tiops._ops.create.conversion import astype
from tiops._ops.linalg.matmul import matmul
from tiops._ops.linalg.products import widened_together
from tiops._ops.shape.joining import as_tensors
from tiops._ops.shape.views import diagonal, permute_dims, reshape, squeeze
from tiops._tensor.tensor import Tensor

# A letter; or, for an axis that an ellipsis stands for, its distance from the last such axis.
Label: TypeAlias = str | int

_LETTERS = string.ascii_uppercase + string.ascii_lowercase  # in the order of an implicit output
_TERM = re.compile(r"([a-zA-Z]*)(\.\.\.)?([a-zA-Z]*)")


class _Operand(NamedTuple):
    tensor: Tensor
    labels: list[Label]


def _spelled(sublist: Any) -> str:
    """Return a list of numbers and ellipses as subscripts."""

    def letter(item: Any) -> str:
        (number,) = _shapes.integers("einsum", "a subscript", item)
        if not 0 <= number < len(_LETTERS):
            raise ValueError(f"einsum: subscript {number} is not in the range [0, {len(_LETTERS)})")
        return _LETTERS[number]

    return "".join("..." if item is Ellipsis else letter(item) for item in sublist)


def _subscripts_and_arrays(arguments: Sequence[Any]) -> tuple[str, Sequence[Any]]:
    if len(arguments) < 2:
        raise ValueError('einsum: needs subscripts and at least one operand, as in einsum("ij->j", x)')
    if isinstance(arguments[0], str):
        return arguments[0].replace(" ", ""), arguments[1:]
    output = f"->{_spelled(arguments[-1])}" if len(arguments) % 2 else ""
    return ",".join(map(_spelled, arguments[1::2])) + output, arguments[:-1:2]


def _labels(term: str, dots: int) -> list[Label]:
    """Return a term's labels, if an ellipsis in it stands for `dots` axes."""
    match = _TERM.fullmatch(term)
    if match is None:
        raise ValueError(f"einsum: subscripts are letters and at most one '...' an operand, got {term!r}")
    return [*match[1], *(reversed(range(dots)) if match[2] else ()), *match[3]]


def _parse(subscripts: str, tensors: Sequence[Tensor]) -> tuple[list[_Operand], list[Label]]:
    given, arrow, wanted = subscripts.partition("->")
    terms = given.split(",")
    if len(terms) != len(tensors):
        raise ValueError(f"einsum: {subscripts!r} is for {len(terms)} operands, got {len(tensors)}")
    operands = [_Operand(x, _labels(term, x.ndim - len(term) + 3)) for x, term in zip(tensors, terms, strict=True)]
    for (tensor, labels), term in zip(operands, terms, strict=True):
        if len(labels) != tensor.ndim:
            raise ValueError(f"einsum: subscripts {term!r} do not fit an operand of shape {tensor.shape}")
    counts = Counter(label for operand in operands for label in operand.labels)
    dots = sum(isinstance(label, int) for label in counts)
    output = _labels(wanted if arrow else "..." + "".join(letter for letter in _LETTERS if counts[letter] == 1), dots)
    if len(set(output)) < len(output) or not set(output) <= set(counts):
        raise ValueError(f"einsum: the output of {subscripts!r} must name subscripts of the operands, each once")
    if dots and 0 not in output:
        raise ValueError(f"einsum: the output of {subscripts!r} needs a '...' for the axes that have no letter")
    return operands, output


def _without_repeats(operand: _Operand) -> _Operand:
    """Take the diagonal of axes that have the same label."""
    tensor, labels = operand
    for one, other in itertools.combinations(range(len(labels)), 2):
        if labels[one] == labels[other]:
            if tensor.shape[one] != tensor.shape[other]:
                raise ValueError(f"einsum: {labels[one]!r} is repeated for unequal axes of shape {tensor.shape}")
            rest = [label for axis, label in enumerate(labels) if axis not in (one, other)]
            return _without_repeats(_Operand(diagonal(tensor, 0, one, other), [*rest, labels[one]]))
    return operand


def _sizes_of(operands: Sequence[_Operand]) -> dict[Label, int]:
    sizes: dict[Label, int] = {}
    for tensor, labels in operands:
        for label, size in zip(labels, tensor.shape, strict=True):
            if sizes.get(label, 1) == 1:
                sizes[label] = size
            elif size not in (1, sizes[label]):
                name = label if isinstance(label, str) else "..."
                raise ValueError(f"einsum: sizes {sizes[label]} and {size} of subscript {name!r} do not broadcast")
    return sizes


def _without_broadcasts(operand: _Operand, sizes: dict[Label, int]) -> _Operand:
    """Drop the axes of size 1 that other operands have in full."""
    tensor, labels = operand
    axes = [axis for axis, label in enumerate(labels) if tensor.shape[axis] != sizes[label]]
    return _Operand(squeeze(tensor, axes), [x for axis, x in enumerate(labels) if axis not in axes])


def _summed(operand: _Operand, kept: Collection[Label]) -> _Operand:
    tensor, labels = operand
    axes = [axis for axis, label in enumerate(labels) if label not in kept]
    if axes:
        tensor = astype(tensor.sum(axes), tensor.dtype, copy=False)  # integers wrap, and bools give `any`
    return _Operand(tensor, [label for label in labels if label in kept])


def _product(x: _Operand, y: _Operand, kept: Collection[Label], sizes: dict[Label, int]) -> _Operand:
    """Multiply two operands, and add up the shared axes that are not kept."""
    shared = [label for label in x.labels if label in y.labels]
    batch, inner = [label for label in shared if label in kept], [label for label in shared if label not in kept]
    rows, columns = ([label for label in operand.labels if label not in shared] for operand in (x, y))

    def stacked(operand: _Operand, down: list[Label], across: list[Label]) -> Tensor:
        tensor = permute_dims(operand.tensor, [operand.labels.index(label) for label in (*batch, *down, *across)])
        matrix = (math.prod(sizes[label] for label in group) for group in (down, across))
        return reshape(tensor, (*tensor.shape[: len(batch)], *matrix))

    left, right, labels = stacked(x, rows, inner), stacked(y, inner, columns), [*batch, *rows, *columns]
    return _Operand(reshape(matmul(left, right) if inner else left * right, [sizes[n] for n in labels]), labels)


def _needed(operands: Sequence[_Operand], output: Sequence[Label], *taken: int) -> set[Label]:
    """Return the labels that the output or any operand but those taken has."""
    return {*output, *(label for at, operand in enumerate(operands) if at not in taken for label in operand.labels)}


def _best_pair(operands: Sequence[_Operand], output: Sequence[Label], sizes: dict[Label, int]) -> tuple[int, int]:
    """Choose the product that frees the most memory, and then the cheapest. An outer product is the last resort."""

    def cost(pair: tuple[int, int]) -> tuple[bool, int, int]:
        x, y = (operands[at] for at in pair)
        labels = {*x.labels, *y.labels}
        result = math.prod(sizes[label] for label in labels & _needed(operands, output, *pair))
        growth = result - x.tensor.size - y.tensor.size
        return set(x.labels).isdisjoint(y.labels), growth, math.prod(sizes[label] for label in labels)

    return min(itertools.combinations(range(len(operands)), 2), key=cost)


def einsum(*operands: Any, dtype: DTypeLike | None = None, optimize: object = True) -> Tensor:
    """Return a sum of products written in Einstein's notation, such as `einsum("ij,jk->ik", a, b)`.

    The subscripts are NumPy's, as a string or as a list after each operand. Operands are always multiplied in
    pairs, in a greedy order, whatever `optimize` is. With one operand and nothing to add up, the result is a view.
    """
    subscripts, arrays = _subscripts_and_arrays(operands)
    tensors = as_tensors("einsum", arrays if dtype is None else literals.with_arrays("einsum", arrays, _dtypes.float64))
    if dtype is not None:
        tensors = [astype(tensor, _dtypes.parse("einsum", dtype), copy=False) for tensor in tensors]
    result_dtype = tensors[0].dtype
    if len(tensors) > 1:
        tensors, result_dtype = widened_together("einsum", tensors)
    parsed, output = _parse(subscripts, tensors)
    left = [_without_repeats(operand) for operand in parsed]
    sizes = _sizes_of(left)
    left = [_without_broadcasts(operand, sizes) for operand in left]
    left = [_summed(operand, _needed(left, output, at)) for at, operand in enumerate(left)]
    while len(left) > 1:
        one, other = _best_pair(left, output, sizes)
        product = _product(left[one], left[other], _needed(left, output, one, other), sizes)
        left = [*(operand for at, operand in enumerate(left) if at not in (one, other)), product]
    ((tensor, labels),) = left
    return astype(permute_dims(tensor, [labels.index(label) for label in output]), result_dtype, copy=False)
