"""Checks of the optimisers' trees and settings."""

import math
from numbers import Real
from typing import Any, TypeAlias

from tiops import _dtypes, _trees
from tiops._dispatch.apply import as_tensor
from tiops._dispatch.symbols import Symbol, compute, example_of
from tiops._tensor.tensor import Tensor

Rate: TypeAlias = float | Tensor


def setting(op: str, name: str, number: Any, below: float = math.inf) -> Any:
    """Return a number from 0 up to a bound as a float. If it is traced, each run checks it."""

    def checked(value: float) -> float:
        if not 0 <= value < below:
            raise ValueError(f"{op}: {name} must be in [0, {below}), got {value}")
        return float(value)

    if not isinstance(example_of(number), Real):
        raise TypeError(f"{op}: {name} must be a number, got a {type(example_of(number)).__name__}")
    return compute(checked, number)


def rate(op: str, name: str, given: Any) -> Any:
    """As `setting`, but it may be a 0-d tensor, whose value is not checked since that would be a wait."""
    if not isinstance(given, Tensor):
        return setting(op, name, given)
    if given.shape or _dtypes.kind(given.dtype) != "f":
        raise TypeError(
            f"{op}: {name} must be a number or a 0-d float tensor, got {given.dtype} of shape {given.shape}"
        )
    return given


def unless_zero(given: Any) -> Any:
    """Return None for a setting that is known to be 0, so that its term is left out."""
    return given if isinstance(given, Tensor | Symbol) or given else None


class Parameters:
    """The leaves of a tree of parameters. None may stand for one that a model lacks."""

    def __init__(self, op: str, tree: Any, name: str = "params") -> None:
        self.op = op
        leaves, self.structure = _trees.flatten(tree)
        self._is_tensor = [leaf is not None for leaf in leaves]
        self.tensors: list[Tensor] = self._kept(leaves)
        for leaf in self.tensors:
            if not isinstance(leaf, Tensor) or not _dtypes.is_inexact(leaf.dtype):
                found = f"a tensor of {leaf.dtype}" if isinstance(leaf, Tensor) else f"a {type(leaf).__name__}"
                raise TypeError(f"{op}: {name} must be a tree of float or complex tensors, but has {found}")
        if not self.tensors:
            raise ValueError(f"{op}: {name} has no tensor")

    def _kept(self, leaves: list[Any]) -> list[Any]:
        return [leaf for leaf, is_tensor in zip(leaves, self._is_tensor, strict=True) if is_tensor]

    def tree_of(self, items: list[Any]) -> Any:
        """Return a tree with an item in each tensor's place."""
        rest = iter(items)
        return _trees.unflatten(self.structure, [next(rest) if is_tensor else None for is_tensor in self._is_tensor])

    def matching(self, name: str, tree: Any) -> list[Any]:
        """Return another tree's tensor for each parameter, or None."""
        leaves = self._kept(_trees.leaves_along(self.op, name, self.structure, tree))
        found = [None if leaf is None else as_tensor(self.op, leaf) for leaf in leaves]
        for x, model in zip(found, self.tensors, strict=True):
            if x is not None and (x.shape != model.shape or _dtypes.kind(x.dtype) != _dtypes.kind(model.dtype)):
                raise ValueError(
                    f"{self.op}: {name} has {x.dtype} of shape {x.shape} where params has {model.dtype} of shape "
                    f"{model.shape}"
                )
        return found

    def rates(self, name: str, tree: Any) -> list[Any]:
        """Return a setting for each parameter. One may stand for a whole branch."""
        leaves = self._kept(_trees.leaves_along(self.op, name, self.structure, tree, (Real, Tensor, Symbol)))
        checked = {id(leaf): leaf for leaf in leaves}
        checked = {key: rate(self.op, name, leaf) for key, leaf in checked.items()}
        return [checked[id(leaf)] for leaf in leaves]
