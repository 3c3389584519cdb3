"""Finishes the public modules. Evaluators may override their functions, and pickles name them in place of any other."""

import sys
from collections.abc import Iterable
from functools import partial
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from tiops import _errors
from tiops._interop.numpy.keywords import with_dim, with_numpys_arguments
from tiops._interop.numpy.spellings import add_ufunc_methods
from tiops._ops import inspection
from tiops._ops.linalg import determinants, eigen, singular, triangular
from tiops._ops.sort import sets, sort
from tiops._runtime.profiling import Profile
from tiops._tensor.tensor import Tensor

_NAMESPACES = (
    *_errors.NAMESPACES,
    "tiops.optim",
    "tiops.static",
    "tiops.dygraph",
    "tiops.lib.stride_tricks",
    "tiops.testing",
)

_IN_NUMPY = {"tiops": np, "tiops.linalg": np.linalg, "tiops.fft": np.fft}

_ARRAY_FUNCTIONS = ("tiops._ops.", "tiops._composite.", "tiops.fft.", "tiops.linalg.")
# Families and functions in `_ops` that read no size, and are too quick to pay for a wrapper.
_OP_BY_OP = tuple(
    f"tiops._ops.{path}."
    for path in (
        *(
            "elementwise",
            "nn",
            "linalg.matmul",
            "reduce.sums",
            "reduce.scans.prod",
            "inspection",
            "memory",
            "profiling",
        ),
        *(f"create.{name}" for name in ("conversion", "filled", "scalars", "sources", "indices.fromfunction")),
        *(f"special.{name}" for name in ("bessel", "error_function", "gamma", "incomplete", "information")),
        *(f"reduce.extremes.{name}" for name in ("max", "min", "amax", "amin", "all", "any", "count_nonzero")),
        *(f"random.sampling.{name}" for name in ("rand", "randn", "seed")),
        *(f"shape.views.{name}" for name in ("permute_dims", "moveaxis", "swapaxes", "matrix_transpose")),
        *(f"shape.views.{name}" for name in ("broadcast_to", "copy")),
    )
)

# Classes that users receive and need not name, so no `__all__` has them.
_UNLISTED: dict[str, Iterable[type]] = {
    "tiops": (
        *(_errors.AxisError, _errors.CopyError, _errors.LostGradient, _errors.TooLarge),
        *(inspection.FloatLimits, inspection.IntegerLimits, Profile),
        *(sets.UniqueAllResult, sets.UniqueCountsResult, sets.UniqueInverseResult, sort.TopK),
    ),
    "tiops.linalg": (
        *(determinants.SlogdetResult, eigen.EighResult, eigen.EigResult),
        *(singular.LstsqResult, singular.SVDResult, triangular.QRResult),
    ),
}

# A stored format: the private modules that the first release's pickles name, by package. One that is gone
# gets a stand-in. One that remains must keep its public names.
_STORED_MODULES = {
    "tiops": "_autograd _core _dtypes _errors _graph _vectorize",
    "tiops._autograd": "custom functional recording",
    "tiops._composite": "closeness differences labels layers moments skipping softmax",
    "tiops._core": "elements operators reducing tensor",
    "tiops._graph": "jit",
    "tiops._interop": "dlpack pytorch storing",
    "tiops._ops": """activation arithmetic assembling bessel bitwise choosing comparison conversion creation
        distributions division einsum error_function exponential extrema extremes floating gamma gather grids hyperbolic
        incomplete information inspection inverse joining leaves logarithm matmul memory ordering paddle parts powers
        products quantiles ranges reduction repeating rounding sampling scans scatter searching sets shaping sorting
        tails trigonometric windows""",
    "tiops._ops.linalg": "determinants eigen norms singular solving triangular",
    "tiops._runtime": "devices places",
    "tiops._static": "mode variables",
    "tiops._vectorize": "function loops",
}
# Their functions have namesakes in `tiops`.
_SEARCHED_FIRST = {"tiops._composite.softmax": "tiops.special", "tiops._ops.distributions": "tiops.random"}


def _find_stored(module: str, name: str) -> Any:
    if name in ("Elements", "Operators", "Reducing"):  # the classes that held Tensor's methods
        return Tensor
    for namespace in () if name.startswith("_") else (_SEARCHED_FIRST.get(module, "tiops"), *_NAMESPACES):
        if callable(found := vars(sys.modules[namespace]).get(name)):
            return found
    raise AttributeError(f"module {module!r} has no attribute {name!r}")


def _is_private(value: object) -> bool:
    return isinstance(value, type | FunctionType) and value.__module__.startswith("tiops.") and "._" in value.__module__


def _is_array_function(value: object) -> bool:
    path = f"{value.__module__}.{value.__name__}." if isinstance(value, FunctionType) else ""
    return path.startswith(_ARRAY_FUNCTIONS) and not path.startswith(_OP_BY_OP)


def _wrapper_of(function: Any, namespace: str) -> Any:
    """Return what is published in a function's place, or None."""
    theirs, is_whole = getattr(_IN_NUMPY.get(namespace), function.__name__, None), _is_array_function(function)
    if callable(theirs) and f"{function.__module__}.".startswith(_ARRAY_FUNCTIONS):
        return with_numpys_arguments(function, theirs, is_whole=is_whole)
    return with_dim(function) if is_whole else None


def _wrap_functions() -> None:
    """A function that has several names stays one object."""
    wrappers: dict[Any, Any] = {}
    for namespace in _NAMESPACES:
        names = vars(sys.modules[namespace])
        for name in names["__all__"]:
            if isinstance(function := names[name], FunctionType):
                if function not in wrappers:
                    wrappers[function] = _wrapper_of(function, namespace) or function
                names[name] = wrappers[function]
    for function, wrapper in wrappers.items():
        package, _, module = function.__module__.rpartition(".")
        if (
            wrapper is not function and module in _STORED_MODULES.get(package, "").split()
        ):  # where stored pickles look for it
            setattr(sys.modules[function.__module__], function.__name__, wrapper)


def publish() -> None:
    """Give each public function and class its public module, and let stored pickles find it. Call it last of all."""
    _wrap_functions()
    add_ufunc_methods()
    for namespace in _NAMESPACES:
        members = vars(sys.modules[namespace])
        unlisted = {kind.__name__: kind for kind in _UNLISTED.get(namespace, ())}
        members.update(unlisted)
        for name in (*members["__all__"], *unlisted):
            if _is_private(value := members[name]) and members.get(value.__qualname__) is value:
                value.__module__ = namespace
    for name, method in vars(Tensor).items():
        if _is_private(method):
            method.__module__, method.__qualname__ = "tiops", f"Tensor.{name}"
    for package, names in _STORED_MODULES.items():
        for name in (f"{package}.{name}" for name in names.split()):
            if name not in sys.modules:
                sys.modules[name] = ModuleType(name)
                vars(sys.modules[name])["__getattr__"] = partial(_find_stored, name)
