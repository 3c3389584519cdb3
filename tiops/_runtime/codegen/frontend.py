"""Spares Taichi's Python front end the work that it would repeat for each instance of a kernel.

A process traces every kernel that it uses, even one that is in the disk cache, and a few `@ti.kernel` functions
have all the instances. What Taichi derives from their source is the same each time.
"""

import ast
import importlib
import textwrap
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from types import SimpleNamespace
from typing import Any

from tiops._runtime.bindings import ASTTransformerContext, kernel_impl, replaced

_source_lines = cache(kernel_impl.getsourcelines)
_textwrap = SimpleNamespace(fill=cache(textwrap.fill), dedent=textwrap.dedent)
_describe = ASTTransformerContext.get_pos_info
_descriptions: dict[tuple[Any, ...], str] = {}


def _describe_once(context: Any, node: ast.stmt | ast.expr) -> str:
    """Return the quoted, underlined source that Taichi prepares for every node, in case it has an error."""
    key = context.func.func, type(node), node.lineno, node.col_offset, node.end_lineno, node.end_col_offset
    if key not in _descriptions:
        _descriptions[key] = _describe(context, node)
    return _descriptions[key]


@cache
def _import_matrix_ops() -> None:
    """Do the import that Taichi's first trace would. The module has no class.

    Asking whether each of its functions is in one searches all loaded modules, of which SciPy brings a thousand.
    """
    with replaced(kernel_impl, "_inside_class", lambda *_, **__: False):
        importlib.import_module("taichi.lang.matrix_ops")


@contextmanager
def remembering_source() -> Iterator[None]:
    """Apply for one trace only, since the user's own kernels may share the program."""
    _import_matrix_ops()
    with (
        replaced(kernel_impl, "getsourcelines", _source_lines),
        replaced(kernel_impl, "textwrap", _textwrap),
        replaced(ASTTransformerContext, "get_pos_info", _describe_once),
    ):
        yield
