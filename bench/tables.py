"""What is measured: each table's rows, the file that times them, and the peers that take part."""

from collections.abc import Iterable
from typing import NamedTuple

import pytest
from layers import LAYERS
from programs import PROGRAMS
from science import DISTRIBUTIONS, ROUTINES, SPECIAL

SIZE, FEW = 1 << 22, 16
GENERATED = 48
CORE_OPS = "abs", "exp", "log", "sqrt", "erf", "relu", "sigmoid", "pow", "nextafter", "bernoulli"
COPIES = "copy-to-new-memory", "copy-to-mapped-memory"
WORKLOADS = "gate", "probit", "black-scholes"
FUSED = tuple(f"{name}-{way}" for name in WORKLOADS for way in ("value", "gradient"))
ALONG_AXES = tuple(f"{op}-{axis}-axis" for op in ("sum", "max", "softmax") for axis in ("first", "last"))
ARRAY_OPS = *ALONG_AXES, "add-row", "add-column", "add-transposed", "transposed-copy"
GROWING = *ALONG_AXES, "transposed-copy", "sort"
BINS = {"1000-bins": 1000, "65536-bins": 1 << 16, "a-bin-a-term": None}
INDEXING = "slice", "slice-of-two-axes", "stepped-slice", "element-read", "element-write", "slice-write"
UNCHANGED = tuple(name for name, program in PROGRAMS.items() if program.tiops is None)

WIDE = "float64", "float32"
RIVALS = "numpy", "torch", "jax"
GPU_RIVALS = {"mps": ("torch", "mlx"), "cuda": ("torch", "jax", "cupy"), "vulkan": ("torch", "jax", "cupy")}


class Table(NamedTuple):
    suite: str
    file: str
    title: str  # formatted with `size`
    rows: tuple[str, ...]
    unit: str
    rivals: tuple[str, ...] = ()  # on the CPU; a row's best peer is the fastest of these
    ours: tuple[str, ...] = ("tiops",)
    scale: float = 1  # of its arrays, over `--size`
    error: str = ""
    mean_of: tuple[str, ...] = ()  # the rows of its geometric mean
    against: tuple[str, ...] = ()  # the peers that its targets name, where that is not the best one
    on_gpu: bool = True
    any_library: bool = True  # its code is not one library's own

    def rivals_on(self, device: str) -> tuple[str, ...]:
        return GPU_RIVALS[device] if device != "cpu" and self.rivals and self.any_library else self.rivals

    def peers_on(self, device: str) -> tuple[str, ...]:
        return (*self.ours, *self.rivals_on(device)) if self.on_gpu or device == "cpu" else ()


def _core(dtype: str, rivals: tuple[str, ...], rows: tuple[str, ...] = CORE_OPS, scale: float = 1) -> Table:
    mean_of = tuple(row for row in rows if row in CORE_OPS)
    title = f"{{size:,}} {dtype} elements"
    return Table("core", "test_core_ops.py", title, rows, "ns an element", rivals, ("tiops",), scale, "ULP", mean_of)


def _science(title: str, rows: Iterable[str]) -> Table:
    table = Table("science", "test_science.py", title, tuple(rows), "ns an element", ("numpy",), scale=1 / 4)
    return table._replace(mean_of=table.rows, any_library=False)


TABLES = {
    "float32": _core("float32", RIVALS),
    "float32-short": _core("float32", RIVALS, scale=1 / 64),
    "float32-long": _core("float32", RIVALS, (*CORE_OPS, "add"), scale=8),
    "float64": _core("float64", RIVALS),
    "float16": _core("float16", ("torch",)),
    "bfloat16": _core("bfloat16", ("torch",)),
    "complex64": _core("complex64", ("torch",), ("pow",)),
    "complex128": _core("complex128", ("torch",), ("pow",)),
    "float32-eager": _core("float32", RIVALS)._replace(
        title=f"One eager call on {FEW} float32 elements, JAX without jit",
        unit="us a call",
        error="",
        against=("torch", "jax"),
    ),
    "small-calls": Table(
        "core",
        "test_small_calls.py",
        f"Indexing and updating a matrix of {FEW} float32 elements",
        (*INDEXING, "add-in-place"),
        "us a call",
        ("numpy", "torch"),
        against=("torch",),
        on_gpu=False,
    ),
    "memory": _core("float32", (), COPIES, scale=8)._replace(ours=("copy",), error="", on_gpu=False),
    "fused": Table(
        "fused",
        "test_fused.py",
        "Fused functions of {size:,} float32 elements",
        FUSED,
        "ms a call",
        ("torch", "jax", "numexpr"),
        ours=("tiops", "tiops-eager"),
        error="normwise",
        mean_of=FUSED,
        against=("torch", "jax"),
    ),
    "jit": Table("fused", "test_jit_cost.py", "What jit costs", ("first-call", "one-op", "jitted-chain"), "us a call"),
    "arrays": Table(
        "arrays",
        "test_arrays.py",
        "A square float32 matrix of {size:,} elements",
        (*ARRAY_OPS, "matmul", "sort"),
        "ms a call",
        RIVALS,
        error="normwise",
        mean_of=ARRAY_OPS,
    ),
    "growth": Table(
        "arrays", "test_arrays.py", "The same at {size:,} elements", GROWING, "ms a call", scale=10, on_gpu=False
    ),
    "scatter-add": Table(
        "arrays",
        "test_arrays.py",
        "`np.add.at` of {size:,} float32 terms at random indices",
        tuple(BINS),
        "ns an element",
        ("numpy",),
        scale=1 / 4,
        error="normwise",
        any_library=False,
    ),
    "vector": Table(
        "arrays",
        "test_arrays.py",
        "A square matrix of {size:,} elements times a vector",
        ("float16", "bfloat16"),
        "ms a call",
        ("torch",),
        error="normwise",
        any_library=False,
    ),
    **{f"special-{dtype}": _science(f"Special functions of {{size:,}} {dtype} elements", SPECIAL) for dtype in WIDE},
    "distributions": _science("{size:,} draws from `default_rng`", DISTRIBUTIONS),
    **{f"routines-{dtype}": _science(f"NumPy's routines on {{size:,}} {dtype} elements", ROUTINES) for dtype in WIDE},
    "solves": _science("{size:,} solves of 8 by 8", WIDE)._replace(unit="ms a call", rivals=RIVALS, mean_of=()),
    "programs": Table(
        "programs",
        "test_programs.py",
        "Whole programs",
        tuple(PROGRAMS),
        "ms a call",
        ("numpy", "jax"),
        mean_of=UNCHANGED,
        against=("numpy", "jax"),
        any_library=False,
    ),
    "layers": Table(
        "layers",
        "test_layers.py",
        "A layer's value and gradient",
        tuple(LAYERS),
        "ms a call",
        ("torch",),
        mean_of=tuple(LAYERS),
        any_library=False,
    ),
    "resnet": Table(
        "models",
        "test_resnet_step.py",
        "ResNet-18's training step, on 16 images",
        ("step",),
        "ms a call",
        ("torch",),
        any_library=False,
    ),
    "training": Table(
        "training",
        "test_training.py",
        "Training on the digits",
        ("step",),
        "us a call",
        ("torch",),
        error="normwise",
        any_library=False,
    ),
    "generation": Table(
        "models",
        "test_generation.py",
        f"{GENERATED} tokens of distilgpt2, after a prompt of 9",
        ("distilgpt2",),
        "ms a call",
        ("torch",),
        any_library=False,
    ),
    "start": Table(
        "start",
        "test_start.py",
        "From `import tiops` to a first result, and `import torch` alone",
        ("import",),
        "s",
        ("torch",),
        any_library=False,
    ),
}
SUITES = tuple(dict.fromkeys(table.suite for table in TABLES.values()))


def rows_of(*names: str) -> pytest.MarkDecorator:
    """Run a test for each row of these tables. Its id, for `-k`, is like `float32-long-exp`."""
    return pytest.mark.parametrize(("table", "row"), [(name, row) for name in names for row in TABLES[name].rows])
