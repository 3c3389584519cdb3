"""Functions that are traced once for each kind of arguments, and then run as fused kernels."""

from collections.abc import Callable, Hashable
from functools import partial, update_wrapper
from typing import Any, Generic, ParamSpec, TypeVar

import numpy as np

from tiops import _dtypes, _trees
from tiops._autograd.recording import is_recording
from tiops._core import tracing
from tiops._core.apply import as_input, device_of
from tiops._core.foreign import is_array
from tiops._core.tensor import Tensor
from tiops._core.wrapper import Wrapper
from tiops._errors import TraceError
from tiops._graph.explain import describe
from tiops._graph.graph import Graph, Node
from tiops._graph.routine import Routine, returned, value_of
from tiops._runtime.buffers import DeviceBuffer
from tiops._runtime.devices import get_device
from tiops._runtime.locks import Recent
from tiops._runtime.places import Place
from tiops._symbols import Symbol

P = ParamSpec("P")
R = TypeVar("R")

MOST_TRACES = 128  # for each function

_RUN_TIME_NUMBERS = {float, complex, *(dtype.type for dtype in (*_dtypes.FLOATS, *_dtypes.COMPLEXES))}
_FLAT = {Tensor, np.ndarray, float, int}
_PLAIN_RESULTS = (type(None), bool, int, float, complex, str, bytes, np.generic, np.dtype, Place, range, slice)


class _Trace:
    """What a function did for one kind of arguments."""

    @tracing.keeping_modes
    def __init__(self, name: str, function: Callable[..., Any], leaves: list[Any], structure: Any) -> None:
        graph, recording = Graph(name), is_recording()

        def stand_in(leaf: Any) -> Any:
            if isinstance(leaf, Tensor):
                return graph.input(leaf._layout, tracked=leaf._tracked and recording)
            return Symbol(leaf) if type(leaf) in _RUN_TIME_NUMBERS else leaf

        stand_ins = [*map(stand_in, leaves)]
        inputs = [item for item in stand_ins if isinstance(item, Tensor | Symbol)]
        tracked = [isinstance(item, Tensor) and item._tracked for item in inputs]
        arguments, keywords = _trees.unflatten(structure, stand_ins)
        with tracing.traced_by(graph):
            results, self.structure = _trees.flatten(function(*arguments, **keywords))
            for result in results:
                if not isinstance(result, (Tensor, Symbol, *_PLAIN_RESULTS)):
                    raise TypeError(
                        f"{name}: cannot return a {type(result).__name__}; return tensors, numbers and strings, in "
                        "tuples, lists and dicts"
                    )
            results = [returned(graph, result) if isinstance(result, Tensor) else result for result in results]

        # A tensor that the function closed over is an input too, so that it can get a gradient.
        self.captured = [tensor for tensor, _ in graph.captured.values()]
        self.tracked = [tensor._tracked for tensor in self.captured]
        inputs += (traced for _, traced in graph.captured.values())
        leaves_of_tape = {slot: inputs[slot] for slot, flag in enumerate([*tracked, *self.tracked]) if flag}
        outputs = list({id(item): item for item in results if isinstance(item, Tensor | Symbol)}.values())
        self.routine = Routine(graph, [*map(value_of, inputs)], leaves_of_tape if recording else {}, outputs)  # type: ignore[arg-type]
        place = {id(item): at for at, item in enumerate(outputs)}
        self._results = [(place.get(id(item)), item) for item in results]
        # A run may give an argument, or one tensor for several results. Each needs its own `stop_gradient` and `grad`.
        self._detached = [
            at
            for at, item in enumerate(outputs)
            if isinstance(item, Tensor) and not item._tracked and (len(outputs) > 1 or type(value_of(item)) is Node)
        ]
        self._is_plain = self.routine.is_plain
        self._is_simple = self._is_plain and self.structure is None and bool(outputs) and not self._detached

    def is_current(self) -> bool:
        """A GPU may have dropped the upload of an array that the function closed over. Tracing uploads it again."""
        if any(type(tensor._buffer) is DeviceBuffer and tensor._buffer.is_lost for tensor in self.captured):
            return False
        return [tensor._tracked for tensor in self.captured] == self.tracked

    def __call__(self, values: list[Any]) -> Any:
        values += self.captured
        routine = self.routine
        if self._is_simple:
            return routine.run(values)[0]
        outputs = [*routine.run(values)] if self._is_plain else routine(values)
        for at in self._detached:
            outputs[at] = outputs[at].detach()
        return _trees.unflatten(self.structure, [item if at is None else outputs[at] for at, item in self._results])


class Jitted(Wrapper, Generic[P, R]):
    """What `jit` returns."""

    def __init__(self, function: Callable[P, R]) -> None:
        update_wrapper(self, function, updated=())
        self._function: Callable[P, R] = function
        self._name = f"jit({getattr(function, '__name__', type(function).__name__)})"
        self._traces: Recent[Hashable, _Trace] = Recent(MOST_TRACES)

    def __call__(self, /, *arguments: P.args, **keywords: P.kwargs) -> R:
        if (tracer := tracing.current.get()) is not None:
            return self._inline(tracer, arguments, keywords)
        # The usual call, with tensors and floats alone. A small one spends all its time in Python.
        key: list[object] = [None, get_device(), _dtypes.get_default_dtype(), is_recording()]
        for leaf in arguments:
            if type(leaf) is Tensor:
                key += leaf._layout, leaf._tracked
            elif type(leaf) is float:
                key.append(float)
            else:
                break
        else:
            if not keywords and (trace := self._traces.get(tuple(key))) is not None and not trace.captured:
                return trace([*arguments])  # type: ignore[no-any-return]
        trace, values = self._find(arguments, keywords)
        return trace(values)  # type: ignore[no-any-return]

    def explain(self, /, *arguments: P.args, **keywords: P.kwargs) -> None:
        """Print the kernels that a call with these arguments launches, and the ops in each. Nothing is run."""
        if tracing.current.get() is not None:
            raise TraceError(f"{self._name}.explain: call it outside any jitted function, and not in static mode")
        print(describe(self._name, self._find(arguments, keywords)[0].routine.schedule))

    def _inline(self, tracer: tracing.Tracer, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> R:
        """Let its ops join the graph that is being traced. Arrays become tensors, as in a call of its own."""
        leaves, structure = _trees.flatten((arguments, keywords))
        arrays = [at for at, leaf in enumerate(leaves) if not isinstance(leaf, Tensor | Symbol) and is_array(leaf)]
        for at in arrays:
            leaves[at] = tracer.lift(self._name, leaves[at], device_of(leaves))
        if arrays:
            arguments, keywords = _trees.unflatten(structure, leaves)
        return self._function(*arguments, **keywords)

    def _find(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> tuple[_Trace, list[Any]]:
        """Return the trace for some arguments, and those of them that are run-time values."""
        flat = not keywords and _FLAT.issuperset(map(type, arguments))
        leaves, structure = ([*arguments], None) if flat else _trees.flatten((arguments, keywords))
        key: list[Any] = [structure, get_device(), _dtypes.get_default_dtype(), is_recording()]
        values: list[Any] = []
        for at, leaf in enumerate(leaves):
            kind = type(leaf)
            if kind is not Tensor and kind not in _RUN_TIME_NUMBERS and is_array(leaf):
                leaves[at] = leaf = as_input(self._name, leaf, device_of(leaves))
                kind = Tensor
            if kind is Tensor:
                key += leaf._layout, leaf._tracked
                values.append(leaf)
            elif kind in _RUN_TIME_NUMBERS:
                key.append(kind)
                values.append(leaf)
            else:
                key.append((kind, leaf))
        try:
            trace = self._traces.get(tuple(key))
        except TypeError as error:
            raise TypeError(
                f"{self._name}: an argument must be an array, a tuple, list or dict, or hashable ({error})"
            ) from None
        if trace is None or (trace.captured and not trace.is_current()):
            trace = _Trace(self._name, self._function, leaves, structure or _trees.flatten((arguments, keywords))[1])
            self._traces.add(tuple(key), trace)
        return trace, values

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else _Method(self, instance)

    def __reduce__(self) -> Any:
        return self._pickled(jit)

    def __repr__(self) -> str:
        return self._name


class _Method(partial[Any]):
    def explain(self, *arguments: Any, **keywords: Any) -> None:
        self.func.explain(*self.args, *arguments, **keywords)  # type: ignore[attr-defined]


def jit(function: Callable[P, R]) -> Jitted[P, R]:
    """Return a function that gives the same bits, with each chain of elementwise ops fused into one kernel.

    It is traced once for each combination of its arrays' shapes, strides and dtypes and of its other arguments'
    values. Floats are the exception: they are passed at run time.
    """
    if not callable(function):
        raise TypeError(f"jit: needs a function, got {type(function).__name__}")
    return Jitted(function)
