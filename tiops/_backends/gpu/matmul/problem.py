"""What the two product kernels are given."""

from typing import NamedTuple

from tiops._backends.walk import Operand
from tiops._dtypes import DType
from tiops._shapes import Shape


class Axis(NamedTuple):
    """An axis of a product, with each array's stride along it."""

    size: int
    x: int
    y: int
    out: int

    def in_steps_of(self, step: int) -> "Axis":
        return Axis(-(-self.size // step), self.x * step, self.y * step, self.out * step)


class Product(NamedTuple):
    """Each share of the inner axis has a result of its own, so the stride of `out` along that axis is by shares."""

    dtypes: tuple[DType, DType, DType]  # of x, y and out
    batch: list[Axis]
    rows: Axis
    columns: Axis
    inner: Axis
    terms: int  # in a share

    def groups(self, *counted: tuple[Axis, int]) -> tuple[Shape, list[Operand]]:
        """Return a job's shape and operands, given the axes that are cut into pieces and the size of a piece.

        The first operands count a group's first term, and then its start along each of those axes.
        """
        shares = self.inner.in_steps_of(self.terms)._replace(out=self.inner.out)
        axes = [*self.batch, shares, *(axis.in_steps_of(step) for axis, step in counted)]
        shape, *strides = zip(*axes, strict=True)
        counters = [
            Operand(None, tuple(step * (axis == own) for axis in range(len(axes))))
            for own, step in enumerate([self.terms, *(step for _, step in counted)], len(self.batch))
        ]
        return shape, [*counters, *map(Operand, self.dtypes, strides)]
