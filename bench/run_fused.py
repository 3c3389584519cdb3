"""Runs the fused workloads for each library in its own process, and holds jit to its targets.

The libraries take turns, and a time is the least of all its rounds. The targets are for the CPU, where a miss makes
the exit status 1.
"""

import argparse
import sys
import tempfile

from harness import report_targets, run_benchmarks
from workloads import NAMES, RUNNERS


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, default=3, help="how many times each library runs")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--size", type=int, default=1 << 22)
    options = parser.parse_args()
    common = f"--device={options.device}", f"--size={options.size}"
    peers = [peer for peer in RUNNERS if options.device == "cpu" or peer != "numexpr"]

    times, allocated = {}, {}
    for turn in range(options.turns):
        results = []
        for peer in peers:
            print(f"turn {turn + 1} of {options.turns}: {peer}", file=sys.stderr)
            found = run_benchmarks("test_fused.py", "-k", "workload", f"--peer={peer}", *common)
            results += [(peer, result) for result in found]
        with tempfile.TemporaryDirectory() as empty:
            cold = {"TIOPS_CACHE_DIR": empty, "MESA_SHADER_CACHE_DISABLE": "true", "CUDA_CACHE_DISABLE": "1"}
            results += [("tiops", r) for r in run_benchmarks("test_fused.py", "-k", "call", *common, **cold)]
        for peer, result in results:
            key = peer, result["op"]
            times[key] = min(times.get(key, float("inf")), result["seconds"])
            allocated[key] = result.get("allocated")

    print(f"\n{options.size:,} float32 elements on {options.device}, ms a call\n")
    print(f"| work | {' | '.join(peers)} | torch / tiops |\n|---|{'---:|' * (len(peers) + 1)}")
    for name in NAMES:
        cells = " | ".join(f"{times[peer, name] * 1e3:.3g}" for peer in peers)
        print(f"| {name} | {cells} | {times['torch', name] / times['tiops', name]:.2f} |")
    eager, jitted = times["tiops", "eager"], times["tiops", "jit"]
    print(f"\nOn 16 elements, one eager op takes {eager * 1e6:.1f} us, and a jitted chain {jitted * 1e6:.1f} us.")
    slowest = min(times["torch", name] / times["tiops", name] for name in NAMES)
    memory = max(allocated["tiops", name] for name in ("gate", "black-scholes"))
    missed = report_targets(
        [
            ("fused speed over eager PyTorch's, slowest workload", slowest, "at least", 2),
            ("memory allocated by a fused chain over its outputs'", memory, "at most", 1.01),
            ("first call of a 50-op graph, seconds", times["tiops", "first call"], "at most", 2),
            ("time of a small jitted call over one eager op's", jitted / eager, "at most", 2),
        ]
    )
    return missed if options.device == "cpu" else 0


if __name__ == "__main__":
    sys.exit(main())
