"""Functions that are traced once for each kind of arguments, and then run as fused kernels."""

from collections.abc import Callable
from functools import partial, update_wrapper
from types import FunctionType
from typing import Any, Generic, NamedTuple, ParamSpec, TypeVar

import numpy as np

from tiops import _dtypes, _trees
from tiops._compiler.explain import describe
from tiops._compiler.primitives import is_step
from tiops._dispatch import interpreters
from tiops._dispatch.inputs import as_input, device_of
from tiops._dispatch.interpreters import EAGER, is_recording
from tiops._dispatch.symbols import Symbol
from tiops._errors import TraceError
from tiops._runtime.devices import get_device
from tiops._runtime.memory.buffers import DeviceBuffer
from tiops._runtime.places import Place
from tiops._tensor.foreign import is_array
from tiops._tensor.tensor import Tensor
from tiops._transforms.guards.cache import EXACT, Guard, Traces
from tiops._transforms.guards.values import package_of, same
from tiops._transforms.guards.watch import Watch
from tiops._transforms.jit.executable import Executable, returned
from tiops._transforms.jit.tracer import GraphTracer, var_of
from tiops._transforms.wrapper import Wrapper

P = ParamSpec("P")
R = TypeVar("R")

_stack = interpreters.stack.get
_RUN_TIME_NUMBERS = {float, complex, *(dtype.type for dtype in (*_dtypes.FLOATS, *_dtypes.COMPLEXES))}
_NOT_ARRAYS = {Tensor, *_RUN_TIME_NUMBERS, *EXACT}  # that need converting
_FLAT = {Tensor, np.ndarray, float, int}
_PLAIN_RESULTS = (type(None), bool, int, float, complex, str, bytes, np.generic, np.dtype, Place, range, slice)


class _Real(NamedTuple):
    """Where stand-ins would mislead a function, which has asked what only the real arguments can answer."""

    numbers: bool = False  # it has called `type`, so it gets its real floats
    tensors: dict[int, Any] | None = None  # it has used `is`, and has these from outside, by id

    def aliases(self, values: list[Any]) -> list[int]:
        """Return for each value its id if it is one from outside, and otherwise the position of its first use."""
        first: dict[int, int] = {}
        ids = [id(value) if type(value) is Tensor else ~at for at, value in enumerate(values)]
        return [key if key in (self.tensors or ()) else first.setdefault(key, at) for at, key in enumerate(ids)]


class _Trace:
    """What a function did for one kind of arguments."""

    def __init__(self, name: str, function: Callable[..., Any], leaves: list[Any], structure: Any, real: _Real) -> None:
        tracer, recording = GraphTracer(name), is_recording()

        def stand_in(leaf: Any) -> Any:
            if isinstance(leaf, Tensor):
                return tracer.input(leaf._layout, tracked=leaf._tracked and recording)
            return Symbol(leaf) if type(leaf) in _RUN_TIME_NUMBERS else leaf

        stand_ins = [*map(stand_in, leaves)]
        inputs = [item for item in stand_ins if isinstance(item, Tensor | Symbol)]
        tracked = [isinstance(item, Tensor) and item._tracked for item in inputs]
        self._numbers = {at: x.example for at, x in enumerate(inputs) if real.numbers and isinstance(x, Symbol)}
        given = [x.example if real.numbers and isinstance(x, Symbol) else x for x in stand_ins]
        self.real = real
        if real.tensors is not None:
            given = [real.tensors[at] if at in real.tensors else given[at] for at in real.aliases(leaves)]
        arguments, keywords = _trees.unflatten(structure, given)
        with interpreters.evaluated_by(tracer):
            results, self.structure = _trees.flatten(function(*arguments, **keywords))
            for result in results:
                if not isinstance(result, (Tensor, Symbol, *_PLAIN_RESULTS)):
                    raise TypeError(
                        f"{name}: cannot return a {type(result).__name__}; return tensors, numbers and strings, in "
                        "tuples, lists and dicts"
                    )
            results = [returned(tracer, result) if isinstance(result, Tensor) else result for result in results]

        # A tensor that the function closed over is an input too, so that it can get a gradient.
        self.captured = [tensor for tensor, _ in tracer.captured.values()]
        self._tracked = [(tensor, tensor._tracked) for tensor in self.captured]
        self._on_gpu = [tensor._buffer for tensor in self.captured if type(tensor._buffer) is DeviceBuffer]
        self.has_conditions = bool(self.captured or self._numbers)
        self._aliases: list[int] | None = None
        inputs += (traced for _, traced in tracer.captured.values())
        tracked += (tensor._tracked for tensor in self.captured)
        leaves_of_tape: dict[int, Any] = {slot: inputs[slot] for slot, flag in enumerate(tracked) if flag}
        outputs = list({id(item): item for item in results if isinstance(item, Tensor | Symbol)}.values())
        self.executable = Executable(tracer, [*map(var_of, inputs)], leaves_of_tape if recording else {}, outputs)
        place = {id(item): at for at, item in enumerate(outputs)}
        self._results = [(place.get(id(item)), item) for item in results]
        # A run may give an argument, or one tensor for several results. Each needs its own `stop_gradient` and `grad`.
        self._detached = [
            at
            for at, item in enumerate(outputs)
            if isinstance(item, Tensor) and not item._tracked and (len(outputs) > 1 or not is_step(var_of(item).node))
        ]
        self._is_plain = self.executable.is_plain
        self._is_simple = self._is_plain and self.structure is None and bool(outputs) and not self._detached

    def expect_aliases(self, real: _Real, values: list[Any]) -> None:
        self.real, self._aliases, self.has_conditions = real, real.aliases(values), True

    def serves(self, values: list[Any]) -> bool:
        """Check what neither the key nor the guard tells."""
        if self._aliases is not None and self.real.aliases(values) != self._aliases:
            return False
        for buffer in self._on_gpu:  # a GPU may have dropped an array's upload, which tracing makes again
            if buffer.is_lost:
                return False
        for tensor, tracked in self._tracked:
            if tensor._tracked is not tracked:
                return False
        return not self._numbers or all(same(values[at], number) for at, number in self._numbers.items())

    def __call__(self, values: list[Any], function: Any, objects: list[Any]) -> Any:
        values += self.captured
        executable = self.executable
        if self._is_simple:
            return executable.run(values)[0]
        outputs = [*executable.run(values)] if self._is_plain else executable(values, function, objects)
        for at in self._detached:
            outputs[at] = outputs[at].detach()
        return _trees.unflatten(self.structure, [item if at is None else outputs[at] for at, item in self._results])


def _odd_keys(structure: _trees.Structure) -> list[Any]:
    """Return the keys of its dicts that could be equal to other ones, as 1 is to 1.0."""
    _, keys, children = structure or (None, (), ())
    return [*(key for key in keys if type(key) is not str), *(key for child in children for key in _odd_keys(child))]


class Jitted(Wrapper, Generic[P, R]):
    """What `jit` returns."""

    def __init__(self, function: Callable[P, R], *, is_own: bool = False) -> None:
        """A function that `is_own` is tiops's, and reads nothing that could change."""
        update_wrapper(self, function, updated=())
        self._function: Callable[P, R] = function
        self._name = f"jit({getattr(function, '__name__', type(function).__name__)})"
        self._is_own = is_own
        self._traces: Traces[_Trace] = Traces()
        self._has_odd_keys = False  # whether any call so far had
        self._kinds: set[type] = set()  # of the arguments so far that were neither arrays, nor nested, nor EXACT

    def __call__(self, /, *arguments: P.args, **keywords: P.kwargs) -> R:
        stack = _stack()
        if stack[-2] is not EAGER:
            return self._inline(arguments, keywords)
        # The usual call, with no nesting. A small one spends all its time in Python.
        key: list[object] = [None, get_device(), _dtypes.get_default_dtype(), stack[-1]]
        values: list[Any] = []
        objects = []
        for leaf in arguments:
            if type(leaf) is Tensor:
                key += leaf._layout, leaf._tracked
                values.append(leaf)
            elif (kind := type(leaf)) is float:
                key.append(float)
                values.append(leaf)
            elif kind in EXACT:
                key.append((kind, leaf))
            elif kind in self._kinds:
                key.append((kind, hash(leaf)))
                objects.append(leaf)
            else:
                break
        else:
            for guard, trace in () if keywords else self._traces.get(tuple(key), ()):
                if (guard.is_empty or guard.holds(self._function, objects)) and (
                    not trace.has_conditions or trace.serves(values)
                ):
                    return trace(values, self._function, objects)  # type: ignore[no-any-return]
        trace, values, objects = self._find(arguments, keywords)
        return trace(values, self._function, objects)  # type: ignore[no-any-return]

    def explain(self, /, *arguments: P.args, **keywords: P.kwargs) -> None:
        """Print the kernels that a call with these arguments launches, and the ops in each. Nothing is run."""
        if interpreters.is_tracing():
            raise TraceError(f"{self._name}.explain: call it outside any jitted function, and not in static mode")
        print(describe(self._name, self._find(arguments, keywords)[0].executable.compiled().groups))

    def _inline(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> R:
        """Let its ops join the graph that is being traced. Arrays become tensors, as in a call of its own."""
        leaves, structure = _trees.flatten((arguments, keywords))
        arrays = [at for at, leaf in enumerate(leaves) if not isinstance(leaf, Tensor | Symbol) and is_array(leaf)]
        for at in arrays:
            leaves[at] = interpreters.evaluator().lift(self._name, as_input(self._name, leaves[at], device_of(leaves)))
        if arrays:
            arguments, keywords = _trees.unflatten(structure, leaves)
        return self._function(*arguments, **keywords)

    def _find(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> tuple[_Trace, list[Any], list[Any]]:
        """Return the trace for some arguments, those of them that are run-time values, and those that are objects."""
        flat = not keywords and _FLAT.issuperset(map(type, arguments))
        leaves, structure = ([*arguments], None) if flat else _trees.flatten((arguments, keywords))
        key: list[Any] = [structure, get_device(), _dtypes.get_default_dtype(), _stack()[-1]]
        values: list[Any] = []
        objects = []
        for at, leaf in enumerate(leaves):
            kind = type(leaf)
            if kind not in _NOT_ARRAYS and is_array(leaf):
                leaves[at] = leaf = as_input(self._name, leaf, device_of(leaves))
                kind = Tensor
            if kind is Tensor:
                key += leaf._layout, leaf._tracked
                values.append(leaf)
            elif kind in _RUN_TIME_NUMBERS:
                key.append(kind)
                values.append(leaf)
            elif kind in EXACT:
                key.append((kind, leaf))
            else:
                key.append((kind, self._hash(leaf)))
                objects.append(leaf)
                self._kinds.add(kind)
        if structure and not keywords and all(child is None for child in structure[2][0][2]):  # type: ignore[index]
            key[0] = None
        if self._has_odd_keys:
            objects += _odd_keys(structure)
        for trace in self._traces.current(tuple(key), self._function, objects):
            if not trace.has_conditions or trace.serves(values):
                return trace, values, objects
        if not self._has_odd_keys and _odd_keys(structure):
            self._has_odd_keys = True
            return self._find(arguments, keywords)
        structure = structure or _trees.flatten((arguments, keywords))[1]
        guard, trace = self._trace(leaves, structure, values, objects, _Real())
        self._traces.keep(tuple(key), guard, trace, self._function, objects, replaces=trace.real.tensors is None)
        return trace, values, objects

    def _hash(self, leaf: object) -> int:
        try:
            return hash(leaf)
        except TypeError as error:
            raise TypeError(
                f"{self._name}: an argument must be an array, a tuple, list or dict, or hashable ({error})"
            ) from None

    def _trace(
        self, leaves: list[Any], structure: Any, values: list[Any], objects: list[Any], real: _Real
    ) -> tuple[Guard, _Trace]:
        watch = Watch()

        def watched(*arguments: Any, **keywords: Any) -> Any:
            return watch.run(partial(self._function, *arguments, **keywords), is_own=self._is_own and not objects)

        def was_misled() -> bool:
            has_symbols = not real.numbers and any(type(value) is not Tensor for value in values)
            return has_symbols and any(not isinstance(item, Tensor) for item, _ in watch.types_asked())

        try:
            trace = _Trace(self._name, watched, leaves, structure, real)
        except Exception:
            if not was_misled():
                raise
        if was_misled():
            return self._trace(leaves, structure, values, objects, real._replace(numbers=True))
        guard = trace.executable.guarded(watch, self._function, objects, {*map(id, trace.captured)})
        if watch.compares_identities():
            more = real._replace(tensors={**(real.tensors or {}), **guard.held})
            if more.aliases(values) != (real.aliases(values) if real.tensors is not None else [*range(len(values))]):
                return self._trace(leaves, structure, values, objects, more)
            trace.expect_aliases(more, values)
        elif real.tensors is not None:
            trace.expect_aliases(real, values)
        return guard, trace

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
    values, and again when anything else that it read has changed. Float arguments are passed at run time.
    """
    if not callable(function):
        raise TypeError(f"jit: needs a function, got {type(function).__name__}")
    inner = getattr(function, "__wrapped__", function)  # a public function may be wrapped, to be overridable
    is_tiops = all(type(f) is FunctionType and package_of(f.__globals__) == "tiops" for f in (function, inner))
    is_own = is_tiops and not inner.__closure__
    return Jitted(function, is_own=is_own)
