"""Runs the benchmarks for each library in its own process, and holds tiops to its targets.

The libraries take turns, several times over, so that a slow spell of the machine falls on all of them. An op's
time is the least of all its rounds. Exits with 1 if a target is missed.
"""

import argparse
import os
import sys
from statistics import geometric_mean

from harness import report_targets, run_benchmarks
from peers import PEERS
from test_core_ops import CASES, LARGE, SMALL

OPS = [name for name in CASES if name != "copy"]


def print_table(title: str, times: dict, size: int, scale: float) -> None:
    peers = [peer for peer in PEERS if peer != "copy"]
    print(f"\n{title}; a plain copy takes {times['copy', 'copy', size] * scale:.2f}\n")
    print(f"| op | {' | '.join(peers)} | torch / tiops |\n|---|{'---:|' * (len(peers) + 1)}")
    for op in OPS:
        cells = " | ".join(f"{times[peer, op, size] * scale:.2f}" for peer in peers)
        print(f"| {op} | {cells} | {times['torch', op, size] / times['tiops', op, size]:.2f} |")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, default=3, help="how many times each library runs")
    parser.add_argument("--threads", type=int, help="default: all the cores")
    options = parser.parse_args()
    if options.threads:
        os.environ["TIOPS_NUM_THREADS"] = str(options.threads)
        if hasattr(os, "sched_setaffinity"):
            os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: options.threads])

    times, allocated = {}, {}
    for turn in range(options.turns):
        for peer in PEERS:
            print(f"turn {turn + 1} of {options.turns}: {peer}", file=sys.stderr)
            for result in run_benchmarks("test_core_ops.py", f"--peer={peer}"):
                key = peer, result["op"], result["size"]
                times[key] = min(times.get(key, float("inf")), result["seconds"])
                allocated[key] = result["allocated"]

    print_table(f"{LARGE:,} float32 elements, ns an element", times, LARGE, 1e9 / LARGE)
    print_table(f"{SMALL} float32 elements, us a call", times, SMALL, 1e6)
    speeds = [times["torch", op, LARGE] / times["tiops", op, LARGE] for op in OPS]
    overhead = max(times["tiops", op, SMALL] / times["torch", op, SMALL] for op in OPS)
    memory = max(allocated["tiops", op, LARGE] / allocated["copy", "copy", LARGE] for op in OPS)
    return report_targets(
        [
            ("speed over PyTorch's, geometric mean", geometric_mean(speeds), "at least", 1),
            ("speed over PyTorch's, slowest op", min(speeds), "at least", 0.6),
            ("time of a small call over PyTorch's, worst op", overhead, "at most", 8),
            ("memory allocated over a copy's, worst op", memory, "at most", 1.01),
        ]
    )


if __name__ == "__main__":
    sys.exit(main())
