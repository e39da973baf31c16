#!/usr/bin/env python3
"""Time programs under Sonde, lua5.4 and LuaJIT, check their output, and print Markdown tables.

Times are medians of whole-process wall time over interleaved runs, so they include start-up and
compilation. Memory is the peak resident size of the process that runs the program, without the
compiler's worker. LuaJIT is timed only where it can run the program and prints the same output.
"""

import argparse
import shutil
import sys
import tempfile
from pathlib import Path
from statistics import geometric_mean

import chart
import debugger
import probes
import targets
from timing import (
    BenchmarkError,
    compute_mean_ratio,
    compute_ratio,
    measure_commands,
    parse_peak_memory,
    print_table,
    run_command,
)

BENCH = Path(__file__).resolve().parent
LUA, JIT = "lua5.4", "luajit"
MODES = {
    "compiled": [],
    "interpreted": ["--compiler=off"],
    "coverage": ["--coverage={temp_directory}/coverage.info"],
    "time-limit": ["--limit.time=1h"],
    "hit-or-miss": ["--coverage={temp_directory}/coverage.info", "--coverage.counts=false"],
    "profile": ["--profile={temp_directory}/profile.folded"],
    "trace": ["--trace={temp_directory}/trace.folded"],
    "allocations": ["--allocations={temp_directory}/allocations.folded"],
}
OPT_IN_MODES = ("trace", "allocations")  # these have no target for whole programs
# Each column divides one mode's metric by another's: (metric, numerator, denominator).
RATIOS = (
    ("seconds", "compiled", LUA),
    ("seconds", "coverage", LUA),
    ("seconds", "interpreted", LUA),
    ("seconds", JIT, LUA),
    *(("seconds", tool, "compiled") for tool in MODES if tool not in ("compiled", "interpreted")),
    ("memory", "compiled", LUA),
)
PLAIN_MODES = ("compiled", "interpreted")
GROUPS = ("programs", "libraries", "short", "tiny", "embedding", "start-up")
EMBEDDING = {"start": 20_000, "enter": 10_000_000, "call": 50_000_000}  # see embedding/main.c
QUICK_SCALE = 0.2
SHORT_SCALE = 0.125
STARTUP_RUNS = 21


class Runner:
    """Runs each kind of benchmark case with the command-line options."""

    def __init__(self, options, temp_directory):
        self.options, self.temp_directory = options, temp_directory

    def build_commands(self, lua_arguments, sonde_arguments, modes):
        commands = {LUA: [LUA, *lua_arguments]}
        for mode in self.options.modes:
            if mode in modes:
                flags = [flag.format(temp_directory=self.temp_directory) for flag in MODES[mode]]
                commands[mode] = [self.options.sonde, "run", *flags, *sonde_arguments]
        return commands

    def measure_program(self, path, scale=1, modes=tuple(MODES)):
        arguments = [str(path), str(self.options.scale * scale)]
        commands = self.build_commands(arguments, arguments, modes)
        if JIT in self.options.modes and is_luajit_compatible(path):
            commands[JIT] = [JIT, *arguments]
        return measure_commands(commands, self.options.runs)

    def measure_short_run(self, path):
        return self.measure_program(path, SHORT_SCALE, ("compiled",))

    def measure_tiny(self, path):
        commands = self.build_commands([str(path.with_suffix(".lua"))], [str(path)], PLAIN_MODES)
        return measure_commands(commands, self.options.runs)

    def measure_embedding(self, case):
        build = Path(self.options.sonde).parent
        arguments = [case.name, str(round(EMBEDDING[case.name] * self.options.scale))]
        programs = {LUA: "stock-bench-embed", "compiled": "sonde-bench-embed"}
        commands = {mode: [str(build / name), *arguments] for mode, name in programs.items()}
        return measure_commands(commands, self.options.runs)

    def measure_startup(self, _):
        """An empty script exits before it can be sampled, so a one-line script reports its own memory."""
        empty, status = self.temp_directory / "empty.lua", self.temp_directory / "status.lua"
        empty.write_text("")
        status.write_text('print(io.open("/proc/self/status"):read("a"))')
        results = measure_commands(
            self.build_commands([str(empty)], [str(empty)], ("compiled",)), STARTUP_RUNS
        )
        for mode, command in self.build_commands(
            [str(status)], [str(status)], ("compiled",)
        ).items():
            results[mode].memory = parse_peak_memory(run_command(command)[1])
        return results

    def measure_case(self, group, path):
        """Return each mode's Result, or None if the case fails."""
        special = {
            "short": self.measure_short_run,
            "tiny": self.measure_tiny,
            "embedding": self.measure_embedding,
            "start-up": self.measure_startup,
        }
        try:
            return special.get(group, self.measure_program)(path)
        except BenchmarkError as error:
            print(error, file=sys.stderr)
            return None


def is_luajit_compatible(path):
    try:
        measure_commands(
            {interpreter: [interpreter, str(path), "0.01"] for interpreter in (LUA, JIT)}, 1
        )
    except BenchmarkError:
        return False
    return True


def print_group(title, rows):
    """`rows` maps a name to its results, or to None for a case that failed."""
    passed = [results for results in rows.values() if results]
    columns = [column for column in RATIOS if any(compute_ratio(each, *column) for each in passed)]
    header = [title, f"{LUA} (s)"]
    header += [f"{'memory' if metric == 'memory' else a} / {b}" for metric, a, b in columns]

    def format_row(name, cases):
        seconds = geometric_mean(results[LUA].seconds for results in cases)
        ratios = [compute_mean_ratio(cases, column) for column in columns]
        return [name, f"{seconds:#.3g}", *(f"{each:.2f}x" if each else "-" for each in ratios)]

    failed = ["failed"] * (len(header) - 1)
    table = [format_row(name, [each]) if each else [name, *failed] for name, each in rows.items()]
    with_jit = [results for results in passed if JIT in results]
    if len(passed) == len(rows) > 1:
        table.append(format_row("**geometric mean**", passed))
        if 1 < len(with_jit) < len(passed):
            table.append(format_row("where LuaJIT runs", with_jit))
    print_table(header, table)


def write_chart(path, rows):
    labels = {
        "interpreted": "Sonde, interpreter only",
        "coverage": "Sonde with exact coverage",
        "compiled": "Sonde",
    }
    bars = [("lua5.4, nothing attached", 1, False)]
    bars += [
        (label, compute_mean_ratio(rows, ("seconds", mode, LUA)), True)
        for mode, label in labels.items()
    ]
    title = f"Time for {len(rows)} object and numeric programs (geometric mean; lower is better)"
    path.write_text(chart.render_chart(title, [bar for bar in bars if bar[1]]))


def select_cases(names):
    """Return {group: [path]} for `names`, each of which is a case name, a group name or a path."""
    known = {group: sorted((BENCH / group).glob("*.lua")) for group in ("programs", "libraries")}
    known["short"] = known["libraries"]
    known["tiny"] = sorted((BENCH / "tiny").glob("*.tiny"))
    known["embedding"] = [Path(name) for name in EMBEDDING]
    known["start-up"] = [Path("empty script")]
    if not names:
        return known
    chosen = {}
    for name in dict.fromkeys(names):
        path = Path(name)
        found = [(g, p) for g, paths in known.items() for p in paths if name in (g, p.stem)]
        if not found and path.exists():
            paths = sorted(path.glob("*.lua")) if path.is_dir() else [path]
            found = [("extra", each.resolve()) for each in paths]
        if not found:
            raise ValueError(f"no case, group, file or directory of programs named {name}")
        for group, program in found:
            chosen.setdefault(group, []).append(program)
    return chosen


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    modes = [*MODES, JIT]
    add(
        "names",
        nargs="*",
        metavar="NAME",
        help=f"a case, a group ({', '.join(GROUPS)}), or the path of an extra Lua program or of "
        "a directory of them (default: every group)",
    )
    add(
        "--sonde",
        default=str(BENCH.parent / "build/sonde"),
        metavar="PATH",
        help="the program to measure (default: build/sonde)",
    )
    add("--runs", type=int, metavar="N", help="runs of each case in each mode (default: 3)")
    add(
        "--scale",
        type=float,
        help="workload scale factor; at 1, the default, lua5.4 takes 2 to 5 s",
    )
    add("--quick", action="store_true", help=f"default to one run at scale {QUICK_SCALE}")
    add(
        "--modes",
        default=",".join(mode for mode in modes if mode not in OPT_IN_MODES),
        help=f"comma-separated (default: %(default)s; others: {','.join(OPT_IN_MODES)})",
    )
    add(
        "--chart",
        type=Path,
        metavar="SVG",
        help="also write a chart of the geometric means of the programs group",
    )
    options = parser.parse_intermixed_args()

    if options.runs is None:
        options.runs = 1 if options.quick else 3
    if options.scale is None:
        options.scale = QUICK_SCALE if options.quick else 1
    if options.runs < 1 or not 0 < options.scale < float("inf"):
        parser.error("--runs and --scale must be positive")
    options.modes = options.modes.split(",")
    for mode in options.modes:
        if mode not in modes:
            parser.error(f"unknown mode '{mode}'; choose from {', '.join(modes)}")
    try:
        options.groups = select_cases(options.names)
    except ValueError as error:
        parser.error(str(error))
    for program in [LUA, options.sonde] + [JIT] * (JIT in options.modes):
        if not shutil.which(program):
            parser.error(f"cannot run {program}: not found, or not executable")
    return options


def main():
    options = parse_arguments()
    has_failed = False
    print(f"Scale {options.scale:g}, median of {options.runs}. Lower is better.\n", flush=True)
    measured = {}
    with tempfile.TemporaryDirectory() as temp_directory:
        runner = Runner(options, Path(temp_directory))
        for group, paths in options.groups.items():
            rows = {path.stem: runner.measure_case(group, path) for path in paths}
            print_group(group, rows)
            has_failed |= not all(rows.values())
            measured[group] = list(rows.values())
            if options.chart and group == "programs" and all(rows.values()):
                write_chart(options.chart, list(rows.values()))
    if not options.names and not has_failed:
        sizes = argparse.Namespace(
            count=round(probes.DEFAULT_COUNT * options.scale), repeats=options.runs
        )
        build = Path(options.sonde).parent
        metrics = probes.run_parts(build, probes.PARTS, sizes)
        metrics["debugger"] = debugger.measure_idle_overhead(
            build / "sonde-bench-debug", options.scale, options.runs
        )
        print()
        targets.print_targets(measured, metrics)
    return 1 if has_failed else 0


if __name__ == "__main__":
    sys.exit(main())
