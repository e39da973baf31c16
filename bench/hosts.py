#!/usr/bin/env python3
"""Runs one C API host with stock liblua5.4.so.0 and with Sonde's, and prints the cost of each case.

Costs are medians of interleaved runs, and include compilation.
"""

import argparse
import os
import subprocess
import sys
from pathlib import Path
from statistics import median

from timing import BenchmarkError, print_table

# The name in hosts/main.c, the description, and the operation count.
CASES = (
    ("create-empty", "Create and close a state (ns)", 100_000),
    ("create-libraries", "The same, with the standard libraries (ns)", 10_000),
    ("create-script", "The same, and run a 12-line script (ns)", 10_000),
    ("call-lua", "Call a Lua function from C (ns)", 20_000_000),
    ("call-handler", "Build a table and pass it to a request handler (ns)", 2_000_000),
    ("call-c", "Call a C function from Lua (ns)", 30_000_000),
    ("resume", "Resume a coroutine from C (ns)", 10_000_000),
    ("idle-empty", "Memory of an idle state (bytes)", 20_000),
    ("idle-libraries", "The same, with the standard libraries (bytes)", 10_000),
    ("idle-script", "The same, after running the script (bytes)", 10_000),
)


def measure_case(build: Path, name: str, count: int, run_count: int) -> tuple[float, float]:
    """Return the cost of one operation with stock Lua and with Sonde."""
    environments = (os.environ, {**os.environ, "LD_LIBRARY_PATH": str(build / "lib/sonde")})
    costs: tuple[list[float], list[float]] = ([], [])
    checksums = set()
    for _ in range(run_count):
        for environment, samples in zip(environments, costs):
            command = [str(build / "bench-host"), name, str(count)]
            checksum, cost = subprocess.check_output(command, env=environment, text=True).split()
            checksums.add(checksum)
            samples.append(float(cost))
    if len(checksums) != 1:
        raise BenchmarkError(f"{name}: the checksums differ: {sorted(checksums)}")
    return median(costs[0]), median(costs[1])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path(__file__).resolve().parents[1] / "build")
    parser.add_argument("--runs", type=int, default=5, help="runs of each case (default: 5)")
    options = parser.parse_args()
    if not (options.build / "lib/sonde/liblua5.4.so.0").exists():
        parser.error(f"--build: {options.build} has no lib/sonde/liblua5.4.so.0")
    rows = []
    for name, description, count in CASES:
        stock, sonde = measure_case(options.build.resolve(), name, count, options.runs)
        rows.append([description, f"{stock:,.1f}", f"{sonde:,.1f}", f"{sonde / stock:.2f}x"])
    print_table(["Host operation", "Stock", "Sonde", "Sonde / stock"], rows)
    return 0


if __name__ == "__main__":
    sys.exit(main())
