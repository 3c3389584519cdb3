"""Functions whose gradient the user writes."""

import inspect
import sys
from collections.abc import Callable, Iterable, Sequence
from contextvars import ContextVar
from functools import update_wrapper
from types import MethodType
from typing import Any

import numpy as np

from tiops import _dtypes, _trees
from tiops._dispatch import interpreters
from tiops._dispatch.apply import apply, colocated
from tiops._dispatch.interpreters import is_recording, overridable
from tiops._dispatch.kinds.view import ALIAS
from tiops._errors import GradientError
from tiops._ops.create.callable_dtypes import CallableDType
from tiops._ops.create.conversion import asarray
from tiops._ops.create.filled import zeros
from tiops._runtime.process.settings import Setting
from tiops._shapes import broadcasts_to
from tiops._tensor.foreign import is_array
from tiops._tensor.tensor import Layout, Tensor
from tiops._transforms.autograd.backward import origins
from tiops._transforms.autograd.escapes import GradientScope
from tiops._transforms.autograd.nodes import Edge, VjpNode, next_number
from tiops._transforms.autograd.saved import Saved
from tiops._transforms.autograd.tape import fit

_in_forward: ContextVar[tuple["custom_vjp", ...]] = ContextVar("whose forward rules are running", default=())


def _kept(leaf: Any) -> Any:
    if not isinstance(leaf, Tensor):
        return leaf.copy() if is_array(leaf) and hasattr(leaf, "copy") else leaf  # its owner may change it
    if (tracer := interpreters.evaluator()).is_cached:
        leaf = tracer.lift("custom_vjp", leaf)  # so that each run saves one from outside too
    return Saved.of(leaf)


def _edges_to(tree: Any) -> list[Edge]:
    leaves = enumerate(_trees.flatten(tree)[0])
    return [Edge.to(slot, leaf) for slot, leaf in leaves if isinstance(leaf, Tensor) and leaf._tracked]


def _is_inexact(leaf: Any) -> bool:
    dtype = None if isinstance(leaf, CallableDType) else getattr(leaf, "dtype", None)
    return isinstance(leaf, float | complex) or (isinstance(dtype, np.dtype) and _dtypes.is_inexact(dtype))


def _as_result(leaf: Any, model: Tensor) -> Any:
    """Return what a forward rule computed in NumPy or `math` as a tensor, which can have a gradient."""
    if isinstance(leaf, Tensor) or not _is_inexact(leaf):
        return leaf
    dtype = getattr(leaf, "dtype", None) or _dtypes.promote("custom_vjp", [model.dtype, type(leaf)])
    return asarray(leaf, dtype, device=model.device, copy=True)


class _Stored:
    """A tree whose tensors must not change before they are read again."""

    def __init__(self, tree: Any) -> None:
        leaves, self._structure = _trees.flatten(tree)
        leaves = [*map(_kept, leaves)]
        self._saved = {at: leaf for at, leaf in enumerate(leaves) if isinstance(leaf, Saved)}
        self._others = interpreters.Captures(*(None if isinstance(leaf, Saved) else leaf for leaf in leaves))
        self.tensors = [leaf.tensor for leaf in self._saved.values()]

    def restored(self, name: str) -> Any:
        leaves = [*self._others.items]
        for at, saved in self._saved.items():
            leaves[at] = saved.restored("a residual", name)
        return _trees.unflatten(self._structure, leaves)


def _signature_of(function: Callable[..., Any]) -> inspect.Signature:
    try:
        return inspect.signature(function)
    except ValueError:  # a built-in function may have none
        return inspect.signature(lambda *arguments: None)


def _most_positional(signature: inspect.Signature) -> int:
    kinds = [parameter.kind for parameter in signature.parameters.values()]
    variadic = inspect.Parameter.VAR_POSITIONAL
    return sys.maxsize if variadic in kinds else sum(kind < variadic for kind in kinds)


class custom_vjp:
    """Decorate a function, then give it a gradient with `defvjp`. Until a gradient is needed, it runs as it is."""

    def __init__(self, function: Callable[..., Any]) -> None:
        if not callable(function):
            raise TypeError(f"custom_vjp: needs a function, got {type(function).__name__}")
        update_wrapper(self, function, updated=())
        self._function = function
        self._name = str(getattr(function, "__name__", "custom_vjp"))
        self._signature = _signature_of(function)
        self._rules: tuple[Callable[..., Any], Callable[..., Any]] | None = None

    def defvjp(self, forward: Callable[..., Any], backward: Callable[[Any, Any], Any]) -> None:
        """Set the rules.

        `forward(*arguments)` returns `(result, residuals)`. `backward(residuals, g)` gets the result's gradient, and
        returns a tuple with each argument's, or None for one that has none. Arguments left at their defaults count,
        as far as `forward` has parameters for them.
        """
        self._rules = forward, backward
        self._rule_takes = _most_positional(_signature_of(forward))

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        if self._rules is None:
            raise GradientError(f"{self._name}: a custom_vjp function needs its rules; call .defvjp(forward, backward)")
        arguments = self._positional(arguments, keywords)
        leaves, structure = _trees.flatten(arguments)
        if not is_recording() or not any(isinstance(leaf, Tensor) and leaf._tracked for leaf in leaves):
            return self._function(*arguments)
        # An argument gets a place of its own on the tape, since the function may also close over the same tensor.
        leaves = [apply(ALIAS, leaf) if isinstance(leaf, Tensor) and leaf._tracked else leaf for leaf in leaves]
        arguments, since = _trees.unflatten(structure, leaves), next_number()

        # A forward rule may call its own function. That call gets its residuals only if its gradient is needed.
        postponed = self in _in_forward.get()
        if postponed:
            detached = (leaf.detach() if isinstance(leaf, Tensor) else leaf for leaf in leaves)
            result, residuals, is_cut = self._function(*_trees.unflatten(structure, detached)), arguments, False
        else:
            result, residuals, is_cut = self._forward(arguments)
        if not origins(_trees.flatten(result)[0], since) <= origins(leaves, since):
            raise GradientError(f"{self._name}: it closes over a tensor that needs a gradient; make that an argument")
        return self._attach(arguments, result, residuals, postponed, is_cut)

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def _positional(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> tuple[Any, ...]:
        """Fill in the defaults, so that the rules get the same arguments however the call was written."""
        try:
            bound = self._signature.bind(*arguments, **keywords)
        except TypeError as error:
            raise TypeError(f"{self._name}: {error}") from None
        given = set(bound.arguments)
        bound.apply_defaults()
        if keywords.keys() & bound.kwargs.keys():
            raise TypeError(f"{self._name}: a custom_vjp function takes no keyword-only arguments")
        # A rule may stop short of the last defaults, so it goes on working when its function gains an option.
        needed = max((at for at, name in enumerate(bound.arguments, 1) if name in given), default=0)
        is_variadic = _most_positional(self._signature) == sys.maxsize
        return bound.args if is_variadic else bound.args[: max(needed, self._rule_takes)]

    @overridable
    def _attach(self, arguments: Sequence[Any], result: Any, residuals: Any, postponed: bool, is_cut: bool) -> Any:
        """Return a result on the tape, with the backward rule as its way to the arguments."""
        assert self._rules is not None
        leaves, structure = _trees.flatten(arguments)
        edges = _edges_to(arguments)
        kept = _Stored(residuals)
        outputs, output_structure = _trees.flatten(result)
        outputs = [_as_result(item, leaves[edges[0].input]) for item in outputs] if edges else outputs
        layouts = [item._layout if isinstance(item, Tensor) else None for item in outputs]
        name, count, captures = self._name, len(arguments), interpreters.Captures(self, self._rules[1])

        def rule(given: dict[int, Tensor], wanted: Sequence[Edge]) -> Iterable[Tensor | None]:
            (owner, backward), restored = captures.items, kept.restored(name)
            residuals, cut = owner._forward(restored)[1:] if postponed else (restored, is_cut)
            g = [given[slot] if slot in given else _zeros(layout) for slot, layout in enumerate(layouts)]
            read = _edges_to([g, residuals]) if is_recording() else []
            scope = GradientScope((edge.source for edge in read), has_rule=True)
            found = scope.during(lambda: backward(residuals, _trees.unflatten(output_structure, g)))
            if count == 1 and isinstance(found, Tensor):
                found = (found,)
            gradients = _trees.leaves_along(name, "the backward rule's result", structure, found)
            fitted = [owner._fitted(gradients[edge.input], edge) for edge in wanted]
            has_left = scope.has_converted or (scope.has_read and any(x is not None and not x._tracked for x in fitted))
            lost = [*(edges if cut and is_recording() else ()), *(read if has_left else ())]
            return [_last_order(name, item, lost) for item in fitted] if lost else fitted

        tensors = [item if isinstance(item, Tensor) else None for item in outputs]
        inputs = {edge.input: leaves[edge.input] for edge in edges}
        tracked = zip(VjpNode(name, edges, rule, kept.tensors).outputs(inputs, tensors), outputs, strict=True)
        return _trees.unflatten(output_structure, (item if x is None else x for x, item in tracked))

    def _forward(self, arguments: Sequence[Any]) -> tuple[Any, Any, bool]:
        """Return the result, the residuals, and whether those may have been cut from the tape by a conversion."""
        assert self._rules is not None
        forward, leaves = self._rules[0], _trees.flatten(arguments)[0]
        scope = GradientScope((edge.source for edge in _edges_to(arguments)), has_rule=True)
        with Setting(_in_forward, (*_in_forward.get(), self)):
            pair = scope.during(lambda: forward(*arguments))
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise TypeError(f"{self._name}: the forward rule must return a pair, (result, residuals)")
        computed = (item for item in _trees.flatten(pair[1])[0] if not any(item is leaf for leaf in leaves))
        return pair[0], pair[1], scope.has_converted and any(map(_is_inexact, computed))

    def _fitted(self, gradient: Any, edge: Edge) -> Tensor | None:
        if gradient is None:
            return None
        device, dtype, shape, _ = edge.layout
        tensor = gradient if isinstance(gradient, Tensor) else asarray(gradient, dtype, device=device)
        if not broadcasts_to(shape, tensor.shape):
            raise ValueError(
                f"{self._name}: the backward rule gave a gradient of shape {tensor.shape} on '{tensor.device}' "
                f"for an argument of shape {shape} on '{device}'"
            )
        return colocated(self._name, fit(tensor, edge.layout), device)


def _last_order(name: str, gradient: Tensor | None, lost: Sequence[Edge]) -> Tensor | None:
    """Return a gradient whose own derivative raises along some edges, if it is ever asked for."""

    def rule(given: dict[int, Tensor], edges: Sequence[Edge]) -> Iterable[Tensor]:
        if any(edge.input != "through" for edge in edges):
            raise GradientError(
                f"{name}: a rule converts a tensor to NumPy or a number, so its gradient has no gradient; "
                "keep the arguments as the residuals, and write the backward rule in tiops's functions"
            )
        return [given[0] for _ in edges]

    if gradient is None:
        return None
    through = [Edge.to("through", gradient)] if gradient._tracked else []
    return VjpNode(name, [*through, *lost], rule).outputs({"through": gradient}, [gradient])[0]  # type: ignore[no-any-return]


def _zeros(layout: Layout | None) -> Tensor | None:
    return None if layout is None else zeros(layout.shape, layout.dtype, device=layout.device)
