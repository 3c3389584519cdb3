"""The speed and memory that tiops is held to on the CPU."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from statistics import geometric_mean

import numpy as np
from programs import loops, network, stencils
from results import Results
from tables import ALONG_AXES, CORE_OPS, GROWING, INDEXING, RIVALS, TABLES, WIDE

STREAMING = "abs", "relu", "add"
LEVEL = 2  # the larger matrix leaves the last-level cache, and the allocator maps it anew at each call


def _targets(results: Results) -> Iterator[tuple[str, Callable[[], float], str, float]]:
    def speeds(table, peers, rows=None):
        return [results.speed(table, row, *peers) for row in rows or TABLES[table].mean_of or TABLES[table].rows]

    def mean(*arguments):
        return lambda: geometric_mean(speeds(*arguments))

    def slowest(*arguments):
        return lambda: min(speeds(*arguments))

    def worst_time(*arguments):
        return lambda: 1 / min(speeds(*arguments))

    def share_of_copy(row):
        return results.bandwidth("float32-long", row) / results.copy_bandwidth()

    def memory(table, rows):
        cells = [results.cells[table, row, "tiops"] for row in rows]
        return np.max([cell["allocated"] / cell["output_bytes"] for cell in cells])  # unlike max, it keeps a NaN

    def growth(measure):
        return np.max([results.growth(row, measure) for row in GROWING])

    def core(table):
        return f"core ops, {TABLES[table].title.format(size=results.size(table))}: speed over"

    torch, jax = ["torch"], ["jax"]
    yield f"{core('float32')} the best peer's, geometric mean", mean("float32", RIVALS), "at least", 1.25
    yield f"{core('float32')} the best peer's, slowest op", slowest("float32", RIVALS), "at least", 0.8
    for table in "float64", "float32-short", "float32-long":
        yield f"{core(table)} the best peer's, geometric mean", mean(table, RIVALS), "at least", 1
    for table in "float16", "bfloat16":
        yield f"{core(table)} PyTorch's, geometric mean", mean(table, torch), "at least", 1
    for table in "complex64", "complex128":
        yield f"{table} pow: speed over PyTorch's", mean(table, torch), "at least", 1
    for row in STREAMING:
        yield f"{row}: bytes a second over the faster copy's", partial(share_of_copy, row), "at least", 0.9
    yield "eager call: time over JAX's, worst op", worst_time("float32-eager", jax), "at most", 2
    yield "eager call: time over PyTorch's, worst op", worst_time("float32-eager", torch), "at most", 1.5
    yield "indexing: time over PyTorch's, worst row", worst_time("small-calls", torch, INDEXING), "at most", 1
    yield "core ops: memory allocated over the output's, worst op", lambda: memory("float32", CORE_OPS), "at most", 1.01

    for name, peers, limit in ("jax.jit's", jax, 1), ("eager PyTorch's", torch, 3):
        yield f"fused: speed over {name}, geometric mean", mean("fused", peers), "at least", limit
        yield f"fused: speed over {name}, slowest row", slowest("fused", peers), "at least", limit
    chains = "gate-value", "black-scholes-value"
    yield "fused: memory allocated by a chain over its outputs'", lambda: memory("fused", chains), "at most", 1.01
    jit = partial(results.seconds, "jit")
    yield "jit: first call of a 50-op graph, with empty caches, in s", lambda: jit("first-call"), "at most", 2
    yield "jit: time of a small chain over one eager op's", lambda: jit("jitted-chain") / jit("one-op"), "at most", 2

    yield "arrays: speed over the best peer's, geometric mean", mean("arrays", RIVALS), "at least", 1
    unmixed = mean("arrays", torch, (*ALONG_AXES, "transposed-copy"))
    yield "arrays without the adds: speed over PyTorch's, geometric mean", unmixed, "at least", 0.8
    for row in "sum-last-axis", "max-last-axis", "add-row":
        yield f"{row.replace('-', ' ')}: speed over the best peer's", mean("arrays", RIVALS, [row]), "at least", 0.9
    yield "scatter-add: speed over np.add.at's, slowest row", slowest("scatter-add", ["numpy"]), "at least", 1
    yield "16-bit matrix times vector: speed over PyTorch's, slowest row", slowest("vector", torch), "at least", 1
    yield "matmul: speed over NumPy's", mean("arrays", ["numpy"], ["matmul"]), "at least", 0.9
    yield "arrays: growth of the time an element, worst op", lambda: growth("seconds"), "at most", LEVEL
    yield "arrays: growth of the memory an element, worst op", lambda: growth("allocated"), "at most", 1.1

    numpy = ["numpy"]
    for dtype in WIDE:
        special = f"special functions, {dtype}: speed over SciPy's"
        yield f"{special}, geometric mean", mean(f"special-{dtype}", numpy), "at least", 3
        yield f"{special}, slowest", slowest(f"special-{dtype}", numpy), "at least", 1
        yield f"routines, {dtype}: speed over NumPy's, slowest", slowest(f"routines-{dtype}", numpy), "at least", 1.5
    yield "distributions: speed over NumPy's, geometric mean", mean("distributions", numpy), "at least", 2
    yield "small solves: speed over the best peer's, slower dtype", slowest("solves", RIVALS), "at least", 1

    yield "programs: speed over NumPy's, geometric mean", mean("programs", ["numpy"]), "at least", 3
    yield "programs: speed over JAX's rewrites', geometric mean", mean("programs", jax), "at least", 1
    yield "stencils: speed over JAX's rewrites', slowest", slowest("programs", jax, stencils.PROGRAMS), "at least", 1
    yield "gradients for each example: speed over JAX's", slowest("programs", jax, network.PROGRAMS), "at least", 1
    yield "gradient through a scan: time over JAX's", worst_time("programs", jax, loops.PROGRAMS), "at most", 2

    yield "layers: speed over eager PyTorch's, geometric mean", mean("layers", torch), "at least", 1
    yield "layers: speed over eager PyTorch's, slowest", slowest("layers", torch), "at least", 0.5

    def peak(peer):
        return results.cells["resnet", "step", peer]["peak"]

    yield "ResNet-18's step: speed over eager PyTorch's", mean("resnet", torch), "at least", 1
    yield "ResNet-18's step: peak memory over PyTorch's", lambda: peak("tiops") / peak("torch"), "at most", 1.2
    yield "distilgpt2: tokens a second over eager PyTorch's", mean("generation", torch), "at least", 1.3
    yield "training step: speed over eager PyTorch's", mean("training", torch), "at least", 1
    yield "start: time to a first result over that of `import torch`", worst_time("start", torch), "under", 1


def measured_targets(results: Results) -> list[tuple[str, float, str, float]]:
    """Return the targets that have all their rows and all their peers."""
    found = []
    for name, measure, side, limit in _targets(results):
        with suppress(KeyError):
            found.append((name, measure(), side, limit))
    return found
