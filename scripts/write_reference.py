"""Writes docs/reference.md from the exported functions, their docstrings and the table of ops."""

import inspect
from collections import defaultdict
from importlib import import_module
from pathlib import Path

import tiops
from tiops.testing._row import Row
from tiops.testing._table import ROWS

PAGE = Path(__file__).parent.parent / "docs" / "reference.md"
MODULES = [
    "tiops",
    *(
        f"tiops.{name}"
        for name in ("linalg", "fft", "random", "special", "nn.functional", "optim", "lib.stride_tricks")
    ),
]

HEAD = """# Reference

`make reference` writes this page. `help(function)` gives the details, and [Accuracy](accuracy.md) the errors.

{contents}

The dtypes are all, or some kinds: **b**ool, signed **i**nteger, **u**nsigned integer, real **f**loat and **c**omplex,
in every width and on every device. A function of floats also takes integers and bools, as the default float.

| Runs | Means |
|---|---|
| kernels | in tiops's kernels, on the tensor's device |
| view | nowhere: the result shares its input's memory |
| kernels; BLAS | in kernels on a GPU, [by size](devices.md#linear-algebra), and in BLAS or LAPACK on the CPU |
| kernels; NumPy | in kernels on a GPU, and in NumPy on the CPU |
| kernels; SciPy | in kernels on a GPU, and in `scipy.fft` on the CPU |
| host | in LAPACK; a discrete GPU's tensors are copied to the host, and any GPU's result back |

† The result's shape depends on the data, so a call waits for the GPU, and cannot be part of a graph.
"""

KINDS = "biufc"
PLACES = {"blas": "kernels; BLAS", "numpy": "kernels; NumPy", "scipy": "kernels; SciPy"}
SCALAR_GRADIENTS = {"arange"}  # for 0-d arguments, which a row's arrays cannot stand for


def rows_by_function() -> dict[object, list[Row]]:
    found = defaultdict(list)
    for name, row in ROWS.items():
        module, _, function = f"tiops.{name}".partition(":")[0].rpartition(".")
        found[getattr(import_module(module), function)].append(row)
    return found


def call_of(name: str, function: object) -> str:
    signature = inspect.signature(function)
    parameters = [parameter.replace(annotation=parameter.empty) for parameter in signature.parameters.values()]
    return f"`{name}{signature.replace(parameters=parameters, return_annotation=signature.empty)}`"


def facts(rows: list[Row]) -> list[str]:
    kinds = [kind for kind in KINDS if any(kind in row.kinds for row in rows)]
    gradient = any((row.gradient_inputs or row.name in SCALAR_GRADIENTS) and set(row.kinds) & set("fc") for row in rows)
    places = ", or ".join(dict.fromkeys(PLACES.get(row.runs, row.runs) for row in rows))
    mark = "" if all(row.traces for row in rows) else " †"
    return ["all" if len(kinds) == len(KINDS) else " ".join(kinds), "yes" if gradient else "no", places + mark]


def summary_of(function: object) -> str:
    return " ".join((inspect.getdoc(function) or "").partition("\n\n")[0].split())


def table(columns: list[str], lines: list[list[str]]) -> list[str]:
    cells = (" | ".join(cell.replace("|", r"\|") for cell in line) for line in [columns, *lines])
    header, *body = (f"| {line} |" for line in cells)
    return [header, "|---" * len(columns) + "|", *body, ""] if body else []


def render() -> str:
    contents = " · ".join(f"[`{name}`](#{name.replace('.', '').lower()})" for name in [*MODULES, "Tensor"])
    rows, lines = rows_by_function(), [HEAD.format(contents=contents)]
    for module in map(import_module, MODULES):
        ops, others, aliases, shared = [], [], [], []
        for name in sorted(module.__all__):
            function = getattr(module, name)
            if not inspect.isroutine(function):
                continue
            if name != function.__name__ and getattr(module, function.__name__, None) is function:
                aliases.append(f"`{name}` is `{function.__name__}`")
            elif module is not tiops and getattr(tiops, name, None) is function:
                shared.append(f"`{name}`")
            else:
                line = [call_of(name, function), summary_of(function)]
                if function in rows:
                    ops.append(line + facts(rows[function]))
                else:
                    others.append(line)
        lines += [f"## `{module.__name__}`", ""]
        lines += [f"It shares {', '.join(shared)} with [`tiops`](#tiops).", ""] if shared else []
        lines += table(["Function", "Does", "Dtypes", "Gradient", "Runs"], ops)
        lines += table(["Other functions", "Does"], others)
        lines += [f"Other names: {', '.join(aliases)}.", ""] if aliases else []
    members = ", ".join(f"`{name}`" for name in dir(tiops.Tensor) if not name.startswith("_"))
    return "\n".join([*lines, "## `Tensor`", "", f"Besides the operators, it has {members}.", ""])


if __name__ == "__main__":
    PAGE.write_text(render(), encoding="utf-8")
