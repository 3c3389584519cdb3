"""Imports Taichi without its banner. Every other module takes Taichi from here."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

__all__ = ["ASTTransformerContext", "core", "environment", "impl", "kernel_impl", "misc", "quiet", "replaced", "ti"]


@contextmanager
def environment(changes: Mapping[str, str | None]) -> Iterator[None]:
    """Set environment variables, or unset them with None, for the length of a block."""

    def update(values: Mapping[str, str | None]) -> None:
        for name, value in values.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value

    before = {name: os.environ.get(name) for name in changes}
    update(changes)
    try:
        yield
    finally:
        update(before)


with environment({"ENABLE_TAICHI_HEADER_PRINT": "0"}):
    import taichi as ti
    from taichi._lib import core
    from taichi.lang import impl, kernel_impl, misc
    from taichi.lang.ast.ast_transformer_utils import ASTTransformerContext


@contextmanager
def replaced(owner: object, name: str, value: object) -> Iterator[None]:
    """Give one of Taichi's modules, classes or objects another attribute for the length of a block."""
    before = vars(owner).get(name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        if before is None:
            delattr(owner, name)
        else:
            setattr(owner, name, before)


@contextmanager
def quiet() -> Iterator[None]:
    """Keep Taichi from logging, where a failure is an answer that tiops deals with."""
    levels = (ti.TRACE, ti.DEBUG, ti.INFO, ti.WARN, ti.ERROR)
    level = next(filter(ti.is_logging_effective, levels), ti.CRITICAL)
    ti.set_logging_level(ti.CRITICAL)
    try:
        yield
    finally:
        ti.set_logging_level(level)
