"""How a function that `jit` or `vectorize` has wrapped reaches another process."""

import sys
from collections.abc import Callable
from types import FunctionType
from typing import Any

from tiops._runtime.process.locks import once


class Wrapper:
    """What a decorator makes of `_function`. Its traces stay behind."""

    _function: Callable[..., Any]

    def _pickled(self, decorator: Callable[..., Any]) -> Any:
        """Pickle by name if it has replaced its function in a module, and otherwise as a call of the decorator."""
        name = getattr(self, "__qualname__", "")
        if getattr(sys.modules.get(self.__module__), name, None) is not self:
            return decorator, (self._function,)
        if self.__module__ == "__main__" and isinstance(self._function, FunctionType):
            return decorator, (self._twin,)
        return name

    @once
    def _twin(self) -> FunctionType:
        """A copy of the function, under a name that leads to it.

        A worker cannot import a notebook's `__main__`, so cloudpickle must be given a function, which it sends by
        value. pickle sends it by name, and the function's own name now leads to the wrapper.
        """
        own: Any = self._function
        twin = FunctionType(own.__code__, own.__globals__, own.__name__, own.__defaults__, own.__closure__)
        twin.__kwdefaults__, twin.__qualname__ = own.__kwdefaults__, f"{own.__qualname__}._twin"
        vars(twin).update(vars(own))
        return twin

    def __dask_tokenize__(self) -> object:
        """By the function, not by its name: one that is defined again must not be given the old one's results."""
        from dask.base import normalize_token

        return type(self).__name__, normalize_token(self._function)
