"""Lets a kind of float have its own version of a function that is written for all of them."""

from collections.abc import Callable
from functools import singledispatch, update_wrapper
from typing import Any, Generic, ParamSpec, TypeVar

P = ParamSpec("P")
R = TypeVar("R")
Version = TypeVar("Version", bound=Callable[..., Any])


class overloadable(Generic[P, R]):
    """As `functools.singledispatch`, but a pair or a complex number dispatches on the floats that it holds."""

    def __init__(self, function: Callable[P, R]) -> None:
        self._versions = singledispatch(function)
        update_wrapper(self, function)

    def on(self, kind: type) -> Callable[[Version], Version]:
        """Decorate the version for a kind of float."""

        def register(version: Version) -> Version:
            self._versions.register(kind, version)
            return version

        return register

    def __call__(self, *arguments: P.args, **options: P.kwargs) -> R:
        first = arguments[0]
        return self._versions.dispatch(type(getattr(first, "high", getattr(first, "real", first))))(
            *arguments, **options
        )
