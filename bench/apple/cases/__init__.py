"""Every case, by name."""

from importlib import import_module
from pkgutil import iter_modules

from apple.case import Case

CASES: dict[str, Case] = {
    case.name: case for family in iter_modules(__path__) for case in import_module(f"{__name__}.{family.name}").CASES
}
