"""What the table of whole programs knows of each."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np


class Program(NamedTuple):
    """Each function takes its library's module and then the arrays, which it may change. It returns a tuple."""

    inputs: Callable[[np.random.Generator], Sequence[np.ndarray]]
    numpy: Callable[..., Any]  # gives the right results
    jax: Callable[..., Any]  # the rewrite without mutation, and with JAX's loops
    tiops: Callable[..., Any] | None = None  # only where tiops does not run NumPy's code unchanged
