"""Runs seed after seed on the default device, and prints each fault with its smallest program."""

import argparse
import faulthandler
import sys
import time
import traceback
from collections import Counter

import tiops
from fuzz.check import check
from fuzz.generate import programs
from fuzz.program import Fault
from fuzz.shrink import shrink


def run_seed(seed, tries, counts):
    for program in programs(seed):
        try:
            counts.update(check(program))
        except Fault as fault:
            counts["faults"] += 1
            smallest, found = shrink(program, fault, tries)
            print(f"FAULT at seed {seed}: {found}\n\n{smallest}\n", flush=True)
            return


def main():
    parser = argparse.ArgumentParser(prog="python -m fuzz", description=__doc__)
    parser.add_argument("--minutes", type=float, default=1, help="when to start no more seeds; 0 runs just one")
    parser.add_argument("--seed", type=int, default=0, help="the first seed")
    parser.add_argument("--tries", type=int, default=300, help="how many smaller programs to try for each fault")
    options = parser.parse_args()
    faulthandler.enable()
    counts, seed, start = Counter(programs=0, faults=0), options.seed, time.monotonic()
    while not counts["programs"] or time.monotonic() - start < 60 * options.minutes:
        print(f"seed {seed}", end="\r", file=sys.stderr, flush=True)  # so that a crash leaves it behind
        try:
            run_seed(seed, options.tries, counts)
        except Exception:  # the fuzzer's own, which should not end a long run
            print(f"ERROR in the fuzzer at seed {seed}\n{traceback.format_exc()}", flush=True)
            counts["errors"] += 1
        counts["programs"] += 1
        seed += 1
    wall, cpu = (time.monotonic() - start) / 60, time.process_time() / 60
    print(f"{tiops.get_device()}, seeds {options.seed} to {seed - 1}, {wall:.1f} minutes ({cpu:.1f} of CPU time)")
    print(", ".join(f"{name}: {count:,}" for name, count in counts.items()))
    return int(counts["faults"] + counts["errors"] > 0)


if __name__ == "__main__":
    sys.exit(main())
