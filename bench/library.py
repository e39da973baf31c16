#!/usr/bin/env python3
"""Compare Lua's standard library, collector, coroutines and C calls under Sonde and lua5.4.

Each case runs at two sizes, ten times apart, and the cost of a run of size 0 is subtracted. The
table shows Sonde's cost relative to lua5.4's: a ratio that rises with size indicates worse scaling.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from timing import count_instructions, strip_debug_info

BENCH = Path(__file__).resolve().parent
CASES = str(BENCH / "standard/cases.lua")


def run_command(command):
    return subprocess.run(command, capture_output=True, text=True, check=True)


def measure_seconds(command):
    """Return the minimum wall time of three runs, and the output."""
    times = []
    for _ in range(3):
        start = time.perf_counter()
        output = run_command(command).stdout
        times.append(time.perf_counter() - start)
    return min(times), output


def compare_cases(options, measure):
    programs = [options.sonde, "run", f"--compiler={options.compiler}"], ["lua5.4"]
    sizes = options.size, 10 * options.size
    baseline = [measure(program + [CASES, "select", "0"])[0] for program in programs]

    print(f"| Case | Size {sizes[0]:,} | Size {sizes[1]:,} |\n|---|---:|---:|")
    for name in options.names or run_command(["lua5.4", CASES]).stdout.splitlines():
        cells = []
        for size in sizes:
            sonde_result, reference_result = (
                measure(program + [CASES, name, str(size)]) for program in programs
            )
            if sonde_result[1] != reference_result[1]:
                sys.exit(
                    f"{name}: Sonde printed {sonde_result[1]!r}, and lua5.4 {reference_result[1]!r}"
                )
            cells.append(
                f"{(sonde_result[0] - baseline[0]) / (reference_result[0] - baseline[1]):.2f}x"
            )
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="the cases to run; all by default")
    parser.add_argument("--sonde", default=str(BENCH.parent / "build" / "sonde"))
    parser.add_argument("--compiler", default="off", choices=("on", "off"))
    parser.add_argument("--size", type=int, default=100000, help="the smaller size")
    parser.add_argument(
        "--instructions", action="store_true", help="count instructions, with the compiler off"
    )
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temp_directory:
        if options.instructions:
            options.sonde, options.compiler = strip_debug_info(options.sonde, temp_directory), "off"
        compare_cases(options, count_instructions if options.instructions else measure_seconds)


if __name__ == "__main__":
    main()
