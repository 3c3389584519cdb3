"""Which tensors are views of which, so that an update of one can reach the others' records on the tape.

A traced tensor's placeholder is linked in the same way, so that the update reaches their values in the graph.
"""

from __future__ import annotations

import weakref
from typing import Any, NamedTuple, TypeVar

from tiops._runtime.process.locks import brief

T = TypeVar("T", bound="Linked")


class ViewOp(NamedTuple):
    """How a view is made from a tensor."""

    op: Any
    params: dict[str, Any]


class Link(NamedTuple):
    root: Any  # what owns the memory. The views in between are not kept alive
    before: Link | None
    step: ViewOp
    layout: Any  # of the tensor that the step takes
    read_only: bool


class Linked:
    __slots__ = ("__weakref__", "_link", "_views")

    _link: Link | None  # None for a root
    _views: list[weakref.ref[Any]] | None  # a root's


def root_of(item: T) -> T:
    return item if item._link is None else item._link.root


def is_read_only(item: Linked) -> bool:
    return item._link is not None and item._link.read_only


def attach(child: Linked, parent: Linked, step: ViewOp, layout: Any, *, read_only: bool = False) -> None:
    root = root_of(parent)
    child._link = Link(root, parent._link, step, layout, read_only or is_read_only(parent))
    with brief:
        if root._views is None:
            root._views = []
        root._views.append(weakref.ref(child))
        count = len(root._views)
        if count >= 16 and count & count - 1 == 0:  # drop the dead only if that halves the list, to amortise the cost
            live = [reference for reference in root._views if reference() is not None]
            if 2 * len(live) <= count:
                root._views = live


def links_to(item: Linked) -> list[Link]:
    links, link = [], item._link
    while link is not None:
        links.append(link)
        link = link.before
    return links[::-1]


def steps_to(item: Linked) -> list[ViewOp]:
    """Return how a view is made from its root."""
    return [link.step for link in links_to(item)]


def views_of(root: T) -> list[T]:
    found = (reference() for reference in root._views or ())
    return [view for view in found if view is not None and root_of(view) is root]
