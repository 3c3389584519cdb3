"""Times one row with pytest-benchmark, in as many rounds as its budget allows."""

import math
import time
import tracemalloc
from collections.abc import Callable, Sequence
from typing import Any

BUDGET = 0.3  # seconds for a row
ROUND = 5e-4  # seconds; a quicker call is repeated to fill a round
SLOW = 0.25  # seconds; a slower call gets three rounds, not five


def _probe(function: Callable[..., Any], inputs: Sequence[Any], setup: Callable[[], None] | None = None) -> float:
    """Return a rough time for one call, and warm it up."""
    least, end = math.inf, time.perf_counter() + BUDGET / 10
    while time.perf_counter() < end or least == math.inf:
        if setup:
            setup()
        start = time.perf_counter()
        function(*inputs)
        least = min(least, time.perf_counter() - start)
    return least


class Timer:
    def __init__(self, benchmark: Any, quick: bool, traced: bool) -> None:
        self.benchmark, self.quick, self.traced = benchmark, quick, traced
        self.note = benchmark.extra_info.update

    def fastest(self, spellings: Sequence[Callable[..., Any]], inputs: Sequence[Any], setup=None) -> Callable[..., Any]:
        """Return the fastest of several ways to write one thing."""
        if len(spellings) == 1:
            return spellings[0]
        for spelling in spellings:
            spelling(*inputs)  # may compile
        return min([*spellings] * 2, key=lambda spelling: _probe(spelling, inputs, setup))

    def time(self, function: Callable[..., Any], inputs: Sequence[Any], setup=None) -> None:
        """Time a function that has run before. `setup` runs before each call, off the clock."""
        rounds = iterations = 1
        if not self.quick:
            seconds = _probe(function, inputs, setup)
            iterations = 1 if setup else max(1, int(ROUND / seconds))
            rounds = max(3 if seconds > SLOW else 5, int(BUDGET / seconds / iterations))
        self.benchmark.pedantic(function, tuple(inputs), setup=setup, rounds=rounds, iterations=iterations)

    def trace_memory(self, function: Callable[..., Any], inputs: Sequence[Any], output_bytes: int) -> None:
        """Note the bytes that tiops allocates in a call on the CPU. tracemalloc sees them since they are NumPy's."""
        if not self.traced:
            return
        import tiops

        tiops.empty_cache()
        tracemalloc.start()
        function(*inputs)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        # Less than the outputs means that the trace was blind, which must not meet a target.
        self.note(allocated=peak if peak >= output_bytes else math.nan, output_bytes=output_bytes)
