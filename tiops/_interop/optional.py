"""Libraries that tiops imports only when a call needs them."""

from importlib import import_module
from typing import Any


def require(op: str, module: str) -> Any:
    """Import a module of a library that the extra of the same name installs."""
    library = module.partition(".")[0]
    try:
        return import_module(module)
    except ImportError as error:
        raise ImportError(f"{op}: needs {library} ({error}); pip install 'tiops[{library}]'", name=library) from error
