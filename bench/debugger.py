#!/usr/bin/env python3
"""Measures debugger overhead.

idle  luacheck with ten breakpoints that are never hit, relative to a run without a debugger
over  stepping over one call that runs all of luacheck, relative to a run without a debugger
spin  the latency of a breakpoint set in a running loop, and the loop's speed before and after
"""

import argparse
import os
import subprocess
import time
from pathlib import Path

from timing import count_instructions

BENCH = Path(__file__).resolve().parent
PROGRAMS = BENCH / "debug"
LUACHECK = BENCH / "libraries" / "luacheck.lua"
LUACHECK_DIRECTORY = Path("/usr/share/lua/5.1/luacheck")

# Statements that this workload never executes, inside its hot functions.
UNREACHED_STATEMENTS = [
    ("lexer.lua", "local error_offset = state.offset + relative_error_offset"),
    ("stages/unwrap_parens.lua", 'chstate:warn_range("581", node, {'),
    ("parser.lua", 'parse_error(state, "expected " .. token_name(token))'),
    ("lexer.lua", "b = 255"),
    (
        "stages/detect_bad_whitespace.lua",
        'trailing_ws_pattern = "^[^\\r\\n]-()[ \\t\\f\\v]+()[\\r\\n]?$"',
    ),
    ("check.lua", 'error("Unknown field " .. field .. " in " ..'),
    ("stages/detect_uninit_accesses.lua", "for _, accessing_node in ipairs(accessing_nodes) do"),
    ("standards.lua", "field_name = field_def"),
    ("parser.lua", 'parse_error(state, "expected " .. (kind or "expression"))'),
    ("stages/parse_inline_options.lua", 'chstate:warn_range("021", comment, {msg = opts2})'),
]


def find_breakpoints():
    locations = []
    for name, text in UNREACHED_STATEMENTS:
        lines = (LUACHECK_DIRECTORY / name).read_text().splitlines()
        number = next(i for i, line in enumerate(lines, 1) if text in line)
        locations.append(f"{LUACHECK_DIRECTORY / name}:{number}")
    return " ".join(locations)


def make_environment():
    return {**os.environ, "BREAKPOINTS": find_breakpoints()}


def run_command(*command):
    return subprocess.run(
        [str(word) for word in command],
        check=True,
        stdout=subprocess.PIPE,
        text=True,
        env=make_environment(),
    ).stdout


def measure_seconds(command):
    start = time.perf_counter()
    run_command(*command)
    return time.perf_counter() - start


def measure_instructions(command):
    return count_instructions(command, env=make_environment())[0]


def measure_overhead(mode, files, options):
    measure, repeats = (
        (measure_instructions, 1) if options.count else (measure_seconds, options.repeats)
    )
    unit = "instructions" if options.count else "seconds"
    commands = [
        [options.program, each, options.option, *files, options.scale] for each in ("plain", mode)
    ]
    rounds = [[measure(command) for command in commands] for _ in range(repeats)]
    plain, debugged = map(min, zip(*rounds))
    print(f"{mode}: {unit} {plain:.6g} plain, {debugged:.6g} debugged: {debugged / plain:.3f}x")
    return debugged / plain


def measure_idle_overhead(program, scale, repeats):
    options = argparse.Namespace(
        program=program, option="--compiler=on", scale=scale, repeats=repeats, count=False
    )
    return measure_overhead("idle", [LUACHECK], options)


def measure_breakpoint_latency(options):
    delay, before, after = map(
        float, run_command(options.program, "spin", options.option, PROGRAMS / "spin.lua").split()
    )
    print(
        f"spin: hit after {delay:.2f} ms; iterations per microsecond {before:.0f} before, {after:.0f} after"
    )


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument(
        "parts",
        nargs="*",
        default=["idle", "over", "spin"],
        help="the measurements to run; see above",
    )
    parser.add_argument("--program", default=BENCH.parent / "build" / "sonde-bench-debug")
    parser.add_argument("--option", default="--compiler=on", help="the engine option to run with")
    parser.add_argument("--scale", default="1", help="scale factor of the luacheck workload")
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument(
        "--count", action="store_true", help="count instructions instead of measuring time"
    )
    options = parser.parse_args()
    if not set(options.parts) <= {"idle", "over", "spin"}:
        parser.error(f"unknown part in {options.parts}; expected idle, over or spin")
    if "idle" in options.parts:
        measure_overhead("idle", [LUACHECK], options)
    if "over" in options.parts:
        measure_overhead("over", [PROGRAMS / "long_call.lua", LUACHECK], options)
    if "spin" in options.parts:
        measure_breakpoint_latency(options)


if __name__ == "__main__":
    main()
