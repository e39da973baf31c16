#!/usr/bin/env python3
"""Measures instrumentation overhead.

  steady  instructions (callgrind) before an attach and after its dispose
  events  nanoseconds that each statement event adds, compared with lua5.4 with a line hook in C
  trace   nanoseconds that --trace adds to each call, compared with Python's cProfile
  attach  the time to attach to 100,000 and to 1,000,000 nodes

The exit status is 1 if the instruction count after a dispose exceeds the count before the attach.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from timing import print_table

BENCH = Path(__file__).resolve().parent
WORKLOAD = BENCH / "instrument/workload.lua"
TIERS = {"interpreted": "--compiler=off", "compiled": "--compiler=on"}
EXACT_TIERS = {**TIERS, "compiled": "--compiler=eager"}  # deterministic instruction counts
CLIENTS = ["listener", "factory", "counter"]
WITH_BITCODE = {"inlined": "listener, inlined", "adding": "listener that adds, inlined"}


def capture_output(*command, **options):
    words = [str(word) for word in command]
    return subprocess.run(words, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


def measure_minimums(repeats, *command, **options):
    """Run `command` `repeats` times; return the minimum of each number that it prints."""
    runs = [map(float, capture_output(*command, **options).split()) for _ in range(repeats)]
    return [min(column) for column in zip(*runs)]


def count_marked_instructions(program, option, client):
    """Return the instruction counts of the runs before the attach and after the dispose."""
    with tempfile.TemporaryDirectory() as directory:
        out = Path(directory) / "out"
        capture_output(
            "valgrind",
            "--tool=callgrind",
            "--quiet",
            "--dump-before=mark_callgrind_dump",
            f"--callgrind-out-file={out}",
            program,
            "steady",
            option,
            client,
            WORKLOAD,
            100000,
        )
        parts = [Path(f"{out}.{number}").read_text() for number in (2, 4)]
    return [int(re.search(r"^totals: (\d+)", part, re.MULTILINE)[1]) for part in parts]


# Each part prints its table, and returns the metrics that targets.py checks.


def measure_steady_state(program, _):
    rows = []
    for tier, option in EXACT_TIERS.items():
        for client in CLIENTS + ["calls"]:
            rows.append((f"{tier} {client}", *count_marked_instructions(program, option, client)))
    print_table(
        ["instructions", "never attached", "disposed"],
        [[name, f"{before:,}", f"{after:,}"] for name, before, after in rows],
    )
    return {"disposed": max(after / before for _, before, after in rows)}


def print_costs(title, costs):
    """Print `costs`, in seconds; return each as a ratio to the first entry, which is the baseline."""
    baseline = next(iter(costs.values()))
    print_table(
        [title, "ns", "ratio to baseline"],
        [[name, f"{cost * 1e9:.2f}", f"{cost / baseline:.3f}"] for name, cost in costs.items()],
    )
    return {name: cost / baseline for name, cost in costs.items()}


def measure_event_cost(program, arguments):
    def time_sonde(option, client):
        return measure_minimums(
            arguments.repeats, program, "events", option, client, WORKLOAD, arguments.count
        )

    def time_lua(*options):
        environment = {**os.environ, "LUA_CPATH": str(program.parent / "?.so")}
        command = ["lua5.4", *options, WORKLOAD, arguments.count, "time"]
        return measure_minimums(arguments.repeats, *command, env=environment)[0]

    plain = {option: time_sonde(option, "none") for option in TIERS.values()}
    statements = plain[TIERS["interpreted"]][0]
    # Lua's hook also fires for the loop's own line, once per iteration.
    costs = {
        "lua5.4 C hook": (time_lua("-lemptyhook") - time_lua()) / (statements + arguments.count)
    }
    for tier, option in TIERS.items():
        for client, name in {**{each: each for each in CLIENTS}, **WITH_BITCODE}.items():
            if client in CLIENTS or tier == "compiled":
                costs[f"{tier} {name}"] = (
                    time_sonde(option, client)[1] - plain[option][1]
                ) / statements
    return print_costs("added per event", costs)


def measure_trace_cost(program, arguments):
    def measure_added_cost(count, plain, traced):
        with_tool, without = (
            measure_minimums(arguments.repeats, *each)[0] for each in (traced, plain)
        )
        return (with_tool - without) / count

    python = [sys.executable, WORKLOAD.with_suffix(".py"), arguments.count // 10]
    sonde, lua = [program.parent / "sonde", "run"], [WORKLOAD, arguments.count, "time"]
    with tempfile.TemporaryDirectory() as temp_directory:
        traced = [*sonde, f"--trace={temp_directory}/trace.folded", *lua]
        costs = {
            "cProfile": measure_added_cost(arguments.count // 10, python, [*python, "profile"]),
            "--trace": measure_added_cost(arguments.count, sonde + lua, traced),
        }
    return print_costs("added per call", costs)


def measure_attach_time(program, arguments):
    results = [
        measure_minimums(arguments.repeats, program, "attach", "--compiler=off", nodes)
        for nodes in (100_000, 1_000_000)
    ]
    print_table(
        ["sites", "attach (ms)", "dispose (ms)", "attach to one line (ms)"],
        [[f"{sites:,.0f}", *(f"{each * 1e3:.1f}" for each in times)] for sites, *times in results],
    )
    small, large = (seconds / sites for sites, seconds, *_ in results)
    return {"attach": large / small}


PARTS = {
    "steady": measure_steady_state,
    "events": measure_event_cost,
    "trace": measure_trace_cost,
    "attach": measure_attach_time,
}
DEFAULT_COUNT = 10_000_000


def run_parts(build, names, arguments):
    """Run the parts in `names`, and return their metrics. `arguments` provides `count` and `repeats`."""
    metrics = {}
    for name in names:
        metrics |= PARTS[name](build.resolve() / "sonde-bench-instrument", arguments)
    return metrics


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("part", nargs="*", help="the measurements to run (default: all)")
    parser.add_argument("--build", type=Path, default=BENCH.parent / "build")
    parser.add_argument(
        "--count", type=int, default=DEFAULT_COUNT, help="iterations of the timed loop"
    )
    parser.add_argument(
        "--repeats", type=int, default=5, help="timed runs; the fastest is reported"
    )
    arguments = parser.parse_args()
    for name in set(arguments.part) - set(PARTS):
        parser.error(f"unknown part '{name}'")
    metrics = run_parts(arguments.build, arguments.part or PARTS, arguments)
    return 0 if metrics.get("disposed", 1) <= 1 else 1


if __name__ == "__main__":
    sys.exit(main())
