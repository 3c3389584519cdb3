"""Prints the tables of `make bench-apple`."""

import argparse
from fnmatch import fnmatch

from apple import products
from apple.cases import CASES
from apple.compile import compiled
from apple.estimate import estimate, faults

parser = argparse.ArgumentParser(prog="python -m apple", description=__doc__)
parser.add_argument("patterns", nargs="*", default=["*"], help="the cases to count, as in exp-float64 or '*-float16'")
parser.add_argument("--listing", action="store_true", help="print the usual path's instructions too")
options = parser.parse_args()
names, product_names = (
    [name for name in cases if any(fnmatch(name, pattern) for pattern in options.patterns)]
    for cases in (CASES, products.CASES)
)
if not names and not product_names:
    parser.error(f"no case matches; there are {', '.join([*CASES, *products.CASES])}")

print("Estimates from Mesa's compiler for the M1, on the usual path. Nothing was timed.")
if product_names:
    print(f"\n{products.table(product_names)}")
if not names:
    parser.exit()

print("\n| Op | dtype | Instructions an element | Budget | Cycles | Registers | Code, KB | Bandwidth allowed |")
print("|---|---|---:|---:|---:|---:|---:|---:|")
for name, code in compiled(names).items():
    case = CASES[name]
    found, over = estimate(case, code), "; ".join(faults(case, code))
    print(
        f"| `{case.op}` | {case.dtype} | {found.instructions:,.0f} | {f'{case.budget:,.0f}' if case.budget else ''} "
        f"| {found.cycles:,.0f} | {found.registers} | {found.size / 1024:.1f} | {found.bandwidth:.0%} |"
        + (f" OVER: {over}" if over else "")
    )
    for step, times in code.kernels[0].usual_path(case.turns) if options.listing else ():
        print(f"{step.address:6x} {times:3}x  {step.name:9}{step.operands}")
