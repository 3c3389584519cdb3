"""A row of the table of ops: what an op must compute, where, and how closely."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from importlib import import_module
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tiops import _dtypes
from tiops._dtypes import DType
from tiops._tensor.tensor import Tensor

Range: TypeAlias = tuple[float, float]
Sampler: TypeAlias = Callable[[np.random.Generator, DType, int], Sequence[NDArray[Any]]]

ANYWHERE: Range = (-4.0, 4.0)
POSITIVE: Range = (0.125, 4.0)
CORRECTLY_ROUNDED = 0.5


@dataclass(frozen=True)
class Row:
    name: str  # under tiops, such as "exp"; a second row for other arguments adds a label, as in "gelu:tanh"
    reference: Callable[..., Any]  # NumPy's or SciPy's; floats reach it as float64
    ranges: tuple[Range, ...] = (ANYWHERE,)  # of each input: where it is usually called, and smooth
    kinds: str = "f"  # of the dtypes that are checked, in NumPy's letters
    ulps: float = CORRECTLY_ROUNDED  # the bound in float32 and float64
    double_ulps: float | None = None  # the bound in float64, if it is another
    complex_ulps: float = 8.0  # of the modulus
    # The reference for float64, given the mpmath module first. None if NumPy's result is correctly rounded.
    exact: Callable[..., Any] | None = None
    # How far off `reference` itself may be in float64. Allowed on top of the bound when mpmath is not installed.
    reference_ulps: float = 4.0
    differentiable: tuple[int, ...] | None = None  # the inputs that have gradients, if not all
    hard: Sampler | None = None  # inputs that random ones would miss
    # Which samples the bound is for, given them in float64; by default all, special values and any bits included.
    applies: Callable[..., Any] | None = None
    # For absolute error near zeros: given the inputs in float64, the size below which the ULP stops shrinking.
    floor: Callable[..., Any] | None = None
    flushes: bool = False  # whether a GPU may flush float32 subnormals, as it does in + - *
    call: Callable[..., Tensor] | None = None  # how to call the op, if not with the inputs alone
    elementwise: bool = True
    widens: bool = True  # False if the reference needs the inputs' own dtype
    # Where the work is done, if not in kernels: in a view, on the host, or on the CPU alone by a library.
    runs: Literal["kernels", "view", "host", "blas", "numpy", "scipy"] = "kernels"
    traces: bool = True  # False if its shape depends on its data, so that no graph can hold it
    only: tuple[DType, ...] = ()  # if given, the few dtypes to check, where the others would add nothing
    quick: bool = True  # False if `make test` leaves it to `make test-full`

    @staticmethod
    def moving(name: str, reference: Any, call: Any, ranges: tuple[Range, ...] = (ANYWHERE,), **options: Any) -> "Row":
        """Return the row of an op that only moves elements. It is checked on arrays of three axes."""
        exactly = {"ulps": 0, "complex_ulps": 0, "widens": False, "kinds": "biufc"}
        few = _dtypes.bool_, _dtypes.int16, _dtypes.float32, _dtypes.complex128
        return Row(name, reference, ranges, call=call, elementwise=False, **{**exactly, "only": few, **options})

    @property
    def op(self) -> Callable[..., Tensor]:
        op: Any = self.call or reduce(getattr, self.name.split("."), import_module("tiops"))
        return op  # type: ignore[no-any-return]

    def launches_on(self, device: str) -> bool:
        return self.runs == "kernels" or (device != "cpu" and self.runs not in ("view", "host"))

    @property
    def dtypes(self) -> list[DType]:
        return [dtype for dtype in self.only or _dtypes.ALL if _dtypes.kind(dtype) in self.kinds]

    @property
    def gradient_inputs(self) -> tuple[int, ...]:
        return tuple(range(len(self.ranges))) if self.differentiable is None else self.differentiable

    def bound(self, dtype: DType) -> float:
        if dtype.kind == "c":
            return self.complex_ulps
        if dtype.itemsize == 2 and _dtypes.is_inexact(dtype):  # rounded once from a float32 result
            return CORRECTLY_ROUNDED + self.ulps / 2**13
        if dtype == _dtypes.float64 and self.double_ulps is not None:
            return self.double_ulps
        return self.ulps


def scipy_special() -> Any:
    """Import `scipy.special` when a reference runs, to keep `import tiops` quick."""
    return import_module("scipy.special")
