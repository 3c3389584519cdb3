"""How a call of one of NumPy's functions reaches tiops. A function with no route of its own has the defaults."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

Arguments: TypeAlias = tuple[list[Any], dict[str, Any]]  # positional, and named
Promotion: TypeAlias = Callable[[list[Any], dict[str, Any]], Arguments]


class Route(NamedTuple):
    adapter: Callable[..., Any] | None = None  # called in place of tiops's namesake
    # Gives arguments from which the callee gives NumPy's dtype. In `linalg` and `fft` the default is `dtypes.floats`.
    promote: Promotion | None = None
    check: Callable[[Any, Any], None] | None = None  # takes the first argument and a `dtype`, and may refuse them
    weak: bool = False  # whether a Python float takes the dtype of the arrays that it meets, and is no array first
    writes: bool = False  # whether it changes its first argument
    axis_of_0d: bool = False  # whether it takes axis 0 or -1 of a 0-d array, as if that had one element along it
    accumulates: bool = False  # whether it computes in the dtype of a wider `out`
    needs_values: bool = True  # or else it gets its arguments as they are
