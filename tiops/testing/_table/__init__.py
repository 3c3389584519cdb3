"""Every op, with its reference and its error bound. A test fails when an exported op is missing."""

from importlib import import_module
from pkgutil import walk_packages

from tiops.testing._row import Row

ROWS: dict[str, Row] = {
    row.name: row
    for family in walk_packages(__path__, f"{__name__}.")
    if not family.ispkg
    for row in import_module(family.name).ROWS
}
