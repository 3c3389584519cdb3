"""Scalar functions as ops, and their gradients."""

import inspect
from collections.abc import Callable, Sequence
from functools import cache, partial, update_wrapper
from types import MethodType
from typing import Any

import numpy as np

from tiops import _dtypes, _trees
from tiops._autograd.functional import vjp
from tiops._autograd.recording import recording
from tiops._core import host, literals, tracing
from tiops._core.apply import apply, as_input, spec_of
from tiops._core.elementwise import ANY, identity
from tiops._core.foreign import is_array
from tiops._core.op import Rule
from tiops._core.tensor import Tensor
from tiops._core.wrapper import Wrapper
from tiops._dtypes import DType, Weak
from tiops._errors import GradientError
from tiops._graph.jit import MOST_TRACES, jit
from tiops._ops.conversion import asarray
from tiops._runtime.locks import Recent
from tiops._symbols import Symbol
from tiops._vectorize.numbers import Number
from tiops._vectorize.paths import Paths
from tiops._vectorize.tracer import ScalarTracer, Term, Traced

_KNOWN = {Tensor, bool, int, float, complex}


class _Trace:
    """A function of positional numbers, traced for their types: an op for each result.

    An op's inputs are the arguments, and then the Python numbers that its kernel needs, each in the dtype it needs.
    """

    @tracing.keeping_modes
    def __init__(self, name: str, function: Callable[..., Any], types: Sequence[DType | Weak]) -> None:
        self._name, self._function, self._types = name, function, types
        self._default = _dtypes.get_default_dtype()
        tracer = ScalarTracer(name)
        scope = tracer.scopes[0]
        # A kernel never reads a weak argument itself. The tape keeps it for the gradient, and must not round it.
        inputs = [
            Term(scope, {complex: _dtypes.complex128}.get(t, _dtypes.float64) if isinstance(t, type) else t)
            for t in types
        ]

        def run() -> Any:
            pairs = enumerate(zip(types, inputs, strict=True))
            return function(
                *(Number.argument(t, at) if isinstance(t, type) else tracer.tensor(x) for at, (t, x) in pairs)
            )

        with tracing.traced_by(tracer), recording(True):
            paths = Paths(tracer, "the result", run)
            results = paths.merged([_dtypes.promote(name, [item]) for item in paths.types])
        used = set(scope.needed(results))
        numbers = {key: term for key, term in tracer.numbers.items() if term in used}
        inputs += numbers.values()
        self._structure, self._recipes = paths.structure, [recipe for recipe, _ in numbers]
        self._programs = [scope.program(name, inputs, [result]) for result in results]
        dtypes = tuple(term.dtype for term in inputs)
        ops = [self._op(position, dtypes, result.dtype) for position, result in enumerate(results)]

        def apply_all(*inputs: Any) -> list[Tensor]:
            return [apply(op, *inputs) for op in ops]

        self._apply = jit(apply_all) if len(ops) > 1 else apply_all

    def __call__(self, values: Sequence[Any]) -> Any:
        return _trees.unflatten(self._structure, self._apply(*values, *(recipe(values) for recipe in self._recipes)))

    def _op(self, position: int, dtypes: tuple[DType, ...], dtype: DType) -> Traced:
        names = tuple(f"argument_{slot}" for slot in range(len(dtypes)))
        own = names[: len(self._types)]
        return Traced(
            name=self._name,
            inputs=names,
            gradients={name: self._rule(position, slot, own) for slot, name in enumerate(own)},
            promote=lambda op, given: (dtypes, dtype),
            scalar={ANY: identity},
            reference=identity,
            program=self._programs[position],
        )

    def _rule(self, position: int, slot: int, names: Sequence[str]) -> Rule:
        """A gradient is a vectorized function too. So each path is differentiated alone, and only then selected."""

        def slope(g: Tensor, *given: Any) -> Any:
            # The tape widens 16-bit floats, in which a condition might come out the other way.
            values = [x if isinstance(t, type) else asarray(x, t) for x, t in zip(given, self._types, strict=True)]

            def result(x: Tensor) -> Tensor:
                leaf = _trees.flatten(self._function(*values[:slot], x, *values[slot + 1 :]))[0][position]
                return asarray(leaf, g.dtype)

            return vjp(result, values[slot])[1](g)[0]

        @cache
        def gradient() -> Vectorized:
            same_default = self._default is _dtypes.get_default_dtype()
            if same_default and _Trace(self._name, self._function, self._types)._programs != self._programs:
                raise GradientError(
                    f"{self._name}: a value that the function closes over has changed since its first call, so its "
                    "gradient would be another function's; pass that value as an argument"
                )
            return Vectorized(slope, f"gradient of {self._name}")

        def rule(*arguments: Any) -> Any:
            return gradient()(*arguments)

        parameters = [inspect.Parameter(name, inspect.Parameter.POSITIONAL_ONLY) for name in ("g", *names)]
        rule.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        return rule


class Vectorized(Wrapper):
    """What `vectorize` returns."""

    def __init__(self, function: Callable[..., Any], name: str) -> None:
        update_wrapper(self, function, updated=())
        self._function, self._name = function, name
        self._traces: Recent[tuple[Any, ...], _Trace] = Recent(MOST_TRACES)

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        values: list[Any] = []
        types: list[DType | Weak] = []
        options = []
        given = [*arguments, *keywords.values()]
        if any(isinstance(item, list | tuple) for item in given):
            data = {
                at: item
                for at, item in enumerate(given)
                if isinstance(item, list | tuple | np.generic) or is_array(item)
            }
            for at, item in zip(data, literals.with_arrays(self._name, [*data.values()]), strict=True):
                given[at] = item
        for at, item in enumerate(given):
            if type(item) in _KNOWN or isinstance(item, Symbol | int | float | complex | np.generic):
                values.append(ready := as_input(self._name, item, "cpu"))
                types.append(spec_of(ready).dtype)
            elif isinstance(item, list | tuple | range) or is_array(item):
                values.append(array := host.as_array(self._name, item))
                types.append(_dtypes.CANONICAL[array.dtype])
            else:
                options.append((at, item))
        # NumPy holds float64 equal to `float`, so the key has each type's own type too.
        key = (*map(type, types), *types, tuple(keywords), tuple(options), _dtypes.get_default_dtype())
        try:
            trace = self._traces.get(key)
        except TypeError as error:
            raise TypeError(f"{self._name}: an argument must be an array, a number, or hashable ({error})") from None
        if trace is None:
            trace = _Trace(self._name, partial(_call, self._function, tuple(keywords), options), types)
            self._traces.add(key, trace)
        return trace(values)

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __reduce__(self) -> Any:
        return self._pickled(vectorize)

    def __repr__(self) -> str:
        return f"vectorize({self._name})"


def _call(function: Callable[..., Any], keywords: Sequence[str], options: list[tuple[int, Any]], *values: Any) -> Any:
    items = list(values)
    for at, option in options:
        items.insert(at, option)
    count = len(items) - len(keywords)
    return function(*items[:count], **dict(zip(keywords, items[count:], strict=True)))


def vectorize(function: Callable[..., Any]) -> Vectorized:
    """Make an elementwise op, with a gradient, from a function of numbers. It broadcasts, and runs as one kernel.

    The function is written with operators and tiops's elementwise functions. It may branch on its arguments with `if`,
    and loop with `while_loop`. It is traced once for each combination of dtypes, so it must have no side effects.
    """
    if not callable(function):
        raise TypeError(f"vectorize: needs a function, got {type(function).__name__}; it takes no list of signatures")
    return Vectorized(function, str(getattr(function, "__name__", type(function).__name__)))
