"""Writes tiops/_math/coefficients/NAME.py from scripts/fits/NAME.py, for the names given or for all.

A name may have a folder, as `special/growing` has.

A module in `fits` lists functions in TABLES. Each takes whether the format is float64 and returns a Fit, or None if
that format has no use for one; its name, in capitals, names the table, and its docstring says what the polynomial
stands for.
"""

import importlib
import sys
from pathlib import Path

from minimax import DIGITS, solve

FITS = Path(__file__).parent / "fits"
OUTPUT = Path(__file__).parent.parent / "tiops" / "_math" / "coefficients"


def render(name: str) -> str:
    lines, used = [], set()
    for table in importlib.import_module(f"fits.{name}".replace("/", ".")).TABLES:
        lines += ["", f"# {table.__doc__}", f"{table.__name__.upper()} = {{"]
        for precision, digits in DIGITS.items():
            if (fit := table(double := precision == "DOUBLE")) is None:
                continue
            used.add(precision)
            coefficients, error = solve(fit, digits)
            kind, domain = ("Polynomial", [(float(fit.low), float(fit.high))]) if double else ("", [])
            lines.append(f"    {precision}: {kind}(  # weighted error {error:.2g} * 2**-{digits}")
            lines += [*(f"        {item!r}," for item in domain + coefficients), "    ),"]
        lines.append("}")
    head = [f'"""Written by scripts/fit_coefficients.py from scripts/fits/{name}.py."""', ""]
    head += ["from tiops._scalar.constants import Polynomial"] * ("DOUBLE" in used)
    head.append(f"from tiops._scalar.precision import {', '.join(sorted(used))}")
    return "\n".join(head + lines) + "\n"


if __name__ == "__main__":
    for name in sys.argv[1:] or sorted(
        path.relative_to(FITS).with_suffix("").as_posix() for path in FITS.rglob("*.py")
    ):
        (OUTPUT / f"{name}.py").write_text(render(name))
