"""Tensor's methods. They call the ops, so they are written above them, and importing this package binds them."""

from tiops._methods.borrowed import Borrowed, Casts
from tiops._methods.conversions import Conversions
from tiops._methods.functions import Functions
from tiops._methods.in_place import InPlace
from tiops._methods.members import Members
from tiops._methods.namesakes import Namesakes
from tiops._methods.operators import Operators
from tiops._methods.protocols import Protocols
from tiops._tensor.tensor import Tensor


class Methods(Borrowed, Casts, Conversions, Functions, InPlace, Members, Namesakes, Operators, Protocols):
    """Type checkers take this for Tensor's base."""


_NOT_MEMBERS = {*vars(Methods), "__annotations__", "__dict__", "__weakref__"}

for _group in Methods.__bases__:
    for _name in vars(_group).keys() - _NOT_MEMBERS:
        setattr(Tensor, _name, vars(_group)[_name])
