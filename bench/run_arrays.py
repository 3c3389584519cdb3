"""Runs the whole-array ops for each library in its own process, on the CPU, and holds tiops to its targets.

The libraries take turns, and a time is the least of all its rounds. A miss makes the exit status 1.
"""

import argparse
import math
import statistics
import sys

from harness import report_targets, run_benchmarks
from test_arrays import AGAINST_TORCH, NAMES

PEERS = "tiops", "torch", "numpy"
LEVEL = 2  # the larger arrays leave the last-level cache, and the allocator maps them anew at each call


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, default=3, help="how many times each library runs")
    parser.add_argument("--size", type=int, default=1 << 22)
    options = parser.parse_args()
    runs = {peer: (f"--peer={peer}", f"--size={options.size}") for peer in PEERS}
    runs["larger"] = "--peer=tiops", f"--size={10 * options.size}", "-k", "not matmul"

    best = {}
    for turn in range(options.turns):
        for run, arguments in runs.items():
            print(f"turn {turn + 1} of {options.turns}: {run}", file=sys.stderr)
            for result in run_benchmarks("test_arrays.py", *arguments):
                key = run, result["op"]
                best[key] = min(best.get(key, result), result, key=lambda found: found["seconds"])

    def speed(peer: str, name: str) -> float:
        return best[peer, name]["seconds"] / best["tiops", name]["seconds"]

    def growth(measure: str, name: str) -> float:
        """Return a measure an element at the larger size, over that at the smaller. A sort's time is over log n too."""
        small, large = best["tiops", name], best["larger", name]
        depth = math.log(large["size"], small["size"]) if (measure, name) == ("seconds", "sort") else 1
        return large[measure] / small[measure] * small["size"] / large["size"] / depth

    scaled = [name for name in NAMES if ("larger", name) in best]
    print(
        f"\n{options.size:,} float32 elements on cpu, ms a call; then an element's time and memory at 10 times that\n"
    )
    print(f"| work | {' | '.join(PEERS)} | torch / tiops | time | memory |\n|---|{'---:|' * (len(PEERS) + 3)}")
    for name in NAMES:
        cells = [*(f"{best[peer, name]['seconds'] * 1e3:.3g}" for peer in PEERS), f"{speed('torch', name):.2f}"]
        cells += [f"{growth(measure, name):.2f}" if name in scaled else "" for measure in ("seconds", "allocated")]
        print(f"| {name} | {' | '.join(cells)} |")
    mean = statistics.geometric_mean(speed("torch", name) for name in AGAINST_TORCH)
    time, memory = (max(growth(measure, name) for name in scaled) for measure in ("seconds", "allocated"))
    return report_targets(
        [
            ("speed of sum, max, softmax and transposed copy over PyTorch's, geometric mean", mean, "at least", 0.8),
            ("speed of matmul over NumPy's", speed("numpy", "matmul"), "at least", 0.9),
            ("growth of the time an element at 10 times the size, worst op", time, "at most", LEVEL),
            ("growth of the memory an element at 10 times the size, worst op", memory, "at most", 1.1),
        ]
    )


if __name__ == "__main__":
    sys.exit(main())
