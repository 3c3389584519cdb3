"""Holds float64 on a GPU to its targets: its cost beside float32's, and the time that an op takes to compile."""

import argparse
import sys
import tempfile

from harness import report_targets, run_benchmarks

SIZE = 1 << 22
MOST_COST = {"multiply-add": 4, "exp": 20}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="mps" if sys.platform == "darwin" else "vulkan")
    device = parser.parse_args().device

    results = run_benchmarks("test_float64.py", "-k", "test_speed", TIOPS_DEVICE=device)
    times = {(result["op"], result["dtype"]): result["seconds"] / SIZE * 1e9 for result in results}
    print(f"{SIZE:,} elements on '{device}', ns an element\n\n| work | float32 | float64 |\n|---|---:|---:|")
    for name in MOST_COST:
        print(f"| {name} | {times[name, 'float32']:.1f} | {times[name, 'float64']:.1f} |")

    with tempfile.TemporaryDirectory() as empty:
        cold = {"TIOPS_DEVICE": device, "TIOPS_CACHE_DIR": empty, "MESA_SHADER_CACHE_DISABLE": "true"}
        calls = run_benchmarks("test_float64.py", "-k", "test_first_call", **cold)
    calls.sort(key=lambda call: -call["seconds"])
    slowest = ", ".join(f"{call['op']} {call['dtype']} {call['seconds']:.1f}" for call in calls[:6])
    print(f"\nFirst calls with empty caches, in s: median {calls[len(calls) // 2]['seconds']:.2f}; slowest {slowest}")

    costs = [
        (f"time of {name}, float64 over float32", times[name, "float64"] / times[name, "float32"], "at most", limit)
        for name, limit in MOST_COST.items()
    ]
    return report_targets([*costs, ("slowest first call, s", calls[0]["seconds"], "at most", 5)])


if __name__ == "__main__":
    sys.exit(main())
