"""Every op, with its reference and its error bound. A test fails when an exported op is missing."""

from importlib import import_module
from pkgutil import iter_modules

from tiops.testing._row import Row

ROWS: dict[str, Row] = {
    row.name: row for family in iter_modules(__path__) for row in import_module(f"{__name__}.{family.name}").ROWS
}
