"""A sum of products over several axes, which is what a convolution and both its gradients are.

With its input padded, each of those is a matrix product in which y's columns and terms are nests of axes. So a kernel
finds an element from a column's offset and a term's, and nothing is unfolded.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple, Protocol

from tiops._backends.gpu.matmul.problem import Axis
from tiops._backends.walk import Launch
from tiops._dtypes import DType
from tiops._shapes import merge_axes

DEEPEST = 4  # axes in a nest: a batch's or the channels', and three in space


def count(nest: Sequence[Axis]) -> int:
    return math.prod(axis.size for axis in nest)


def merged(nest: Sequence[Axis], least: int = 1) -> list[Axis]:
    """Return a nest with as few axes as its strides allow, or with some of size 1 in front. No terms count as one."""
    sizes, *strides = zip(*nest, strict=True)
    shape, steps = merge_axes(tuple(max(size, 1) for size in sizes), strides)
    return [*[Axis(1, 0, 0, 0)] * (least - len(shape)), *map(Axis, shape, *steps)]


class Contraction(NamedTuple):
    dtypes: tuple[DType, DType, DType]  # of x, y and out
    groups: Axis
    rows: Axis  # of x and out
    columns: Sequence[Axis]  # of y and out
    inner: Sequence[Axis]  # of x and y; if it is empty, the result is zeros


class Method(Protocol):
    """How a device takes a contraction. The terms are cut into shares, whose results are added up afterwards."""

    @property
    def terms(self) -> int:
        """In a share."""

    @property
    def results(self) -> int:
        """Of a share."""

    def plan(self, device: str, problem: Contraction, shares: int, pitch: int) -> Launch:
        """Return a launch that takes its first term, x, y, and memory for the results, which lie a pitch apart."""
