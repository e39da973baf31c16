#!/usr/bin/env python3
"""Run each case at its base size and at ten times that size, and print how time and memory scale.

The cost of an empty run is subtracted. The work grows tenfold, so a ratio near 10 is linear. Time
also depends on whether the data fits in the processor's caches, so instructions are counted too,
with the compiler off.
"""

import argparse
import sys
import tempfile
from pathlib import Path

from timing import (
    BenchmarkError,
    count_instructions,
    measure_commands,
    print_table,
    strip_debug_info,
)

BENCH = Path(__file__).resolve().parent
FUNCTION = "functions[#functions + 1] = function(n) local s = 0 for i = 1, n do s = s + i end return s end\n"
# Appended to each program: a busy wait, so that its peak memory usage is sampled.
PAUSE = "\nlocal start = os.clock() repeat until not ... or os.clock() - start > 0.03"


def generate_long_source(size):
    return "local functions = {}\n" + FUNCTION * size + "for _, f in ipairs(functions) do f(9) end"


def generate_heap_program(size):
    return f"local list for i = 1, {size} do list = {{ next = list, name = 'item' .. i }} end"


def generate_coroutine_program(size):
    return f"""local all = {{}}
        for i = 1, {size} do
          all[i] = coroutine.wrap(function() while true do coroutine.yield({{}}) end end)
        end
        for _ = 1, 10 do for _, resume in ipairs(all) do resume() end end"""


def generate_recursive_program(size):
    return f"""local function descend(n)
          for i = 1, 1500 do n = n + i - i end
          if n > 0 then descend(n - 1) end
        end
        descend({size})"""


# Each case is (name, function from size to program source, base size, options).
CASES = (
    ("source length, with coverage", generate_long_source, 10_000, ["--coverage"]),
    ("heap", generate_heap_program, 500_000, []),
    ("coroutines", generate_coroutine_program, 10_000, []),
    ("stack depth, under the profiler", generate_recursive_program, 15_000, ["--profile"]),
)


def measure_row(name, size, timed, counted, runs):
    """Return one table row. `timed` and `counted` hold commands for sizes 0, `size` and 10 * `size`."""
    empty, small, large = measure_commands(dict(enumerate(timed)), runs).values()
    seconds = [each.seconds - empty.seconds for each in (small, large)]
    memory = [max(each.memory - empty.memory, 1) / 1024 for each in (small, large)]
    empty_count, small_count, large_count = (count_instructions(command)[0] for command in counted)
    return [
        name,
        f"{size:,}",
        f"{seconds[0]:.3f}",
        f"{seconds[1] / seconds[0]:.1f}x",
        f"{(large_count - empty_count) / (small_count - empty_count):.1f}x",
        f"{memory[0]:.1f}",
        f"{memory[1] / memory[0]:.1f}x",
    ]


def print_growth_report(sonde, runs):
    rows = []
    with tempfile.TemporaryDirectory() as temp_directory:
        stripped_sonde = strip_debug_info(sonde, temp_directory)
        for name, program, size, options in CASES:
            timed, counted = [], []
            for each in (0, size, 10 * size):
                path = Path(temp_directory) / f"{each}.lua"
                path.write_text(program(each) + PAUSE)
                timed.append([str(sonde), "run", *options, str(path), "pause"])
                counted.append([stripped_sonde, "run", "--compiler=off", *options, str(path)])
            rows.append(measure_row(name, size, timed, counted, runs))
    probes = str(sonde.parent / "sonde-bench-instrument")
    timed, counted = (
        [[probes, "bindings", tier, str(each)] for each in (0, 1000, 10_000)]
        for tier in ("--compiler=on", "--compiler=off")
    )
    rows.append(measure_row("bindings", 1000, timed, counted, runs))
    print_table(
        ["growth", "size", "seconds", "time at 10x", "instructions at 10x", "MB", "memory at 10x"],
        rows,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sonde", type=Path, default=BENCH.parent / "build/sonde")
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    try:
        print_growth_report(options.sonde, options.runs)
    except BenchmarkError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
