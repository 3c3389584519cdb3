"""Every op, with its reference and its error bound. A test fails when an exported op is missing."""

from tiops.testing._table import arithmetic, arrays, exponential, powers

ROWS = {row.name: row for family in (arithmetic, exponential, powers, arrays) for row in family.ROWS}
