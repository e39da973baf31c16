"""Compares the results of one run of run.py with the performance targets."""

from timing import compute_mean_ratio, compute_ratio, print_table

LUA = "lua5.4"
MEMORY_ALLOWANCE = 5 * 1024  # KiB


def print_targets(groups, metrics):
    """Print the target table. `groups` maps a group to its results; `metrics` comes from probes.py."""
    programs = groups["programs"]
    all_cases = programs + groups["libraries"]

    def compute_time_ratio(cases, numerator_mode, denominator_mode=LUA):
        return compute_mean_ratio(cases, ("seconds", numerator_mode, denominator_mode))

    def find_worst_ratio(values):
        return max(values) if values and all(values) else None

    with_jit = [results for results in programs if "luajit" in results]
    memory = [
        (results["compiled"].memory - MEMORY_ALLOWANCE) / results[LUA].memory
        for results in all_cases + groups["start-up"]
        if "compiled" in results
    ]
    rows = (
        ("Programs, with counted coverage", LUA, compute_time_ratio(programs, "coverage"), 0.5),
        ("Programs", LUA, compute_time_ratio(programs, "compiled"), 0.4),
        (
            "The slowest program",
            LUA,
            find_worst_ratio(
                [compute_ratio(results, "seconds", "compiled", LUA) for results in programs]
            ),
            1,
        ),
        (
            "The programs that LuaJIT can run",
            "LuaJIT",
            compute_time_ratio(with_jit, "compiled", "luajit"),
            1,
        ),
        ("Libraries", LUA, compute_time_ratio(groups["libraries"], "compiled"), 0.7),
        ("Libraries, in short runs", LUA, compute_time_ratio(groups["short"], "compiled"), 1),
        ("Programs, with the compiler off", LUA, compute_time_ratio(programs, "interpreted"), 1.25),
        ("Start-up", LUA, compute_time_ratio(groups["start-up"], "compiled"), 2),
        ("Peak memory minus 5 MB, worst case", LUA, max(memory, default=None), 1.5),
        (
            "Counted coverage",
            "no tool",
            compute_time_ratio(all_cases, "coverage", "compiled"),
            1.15,
        ),
        (
            "Hit-or-miss coverage",
            "no tool",
            compute_time_ratio(all_cases, "hit-or-miss", "compiled"),
            1.02,
        ),
        ("Sampling at 1 ms", "no tool", compute_time_ratio(all_cases, "profile", "compiled"), 1.02),
        ("A time limit", "no tool", compute_time_ratio(all_cases, "time-limit", "compiled"), 1.02),
        ("A debugger with breakpoints that are not hit", "no tool", metrics["debugger"], 1.02),
        ("Instructions after disposing", "never attached", metrics["disposed"], 1),
        (
            "An empty listener with its bitcode, compiled",
            "Lua's C hook",
            metrics["compiled listener, inlined"],
            0.05,
        ),
        (
            "An empty listener without bitcode, compiled",
            "Lua's C hook",
            metrics["compiled listener"],
            0.05,
        ),
        ("An empty listener, interpreted", "Lua's C hook", metrics["interpreted listener"], 0.1),
        ("A traced call", "cProfile", metrics["--trace"], 0.2),
        ("Attaching, for each of 1,000,000 sites", "100,000", metrics["attach"], 1.2),
    )
    print_table(
        ["Metric", "Baseline", "Measured", "Target", "Met"],
        [
            [
                label,
                baseline,
                f"{value:.3f}x",
                f"{target:g}x",
                "yes" if value <= target else "**no**",
            ]
            for label, baseline, value, target in rows
            if value is not None
        ],
    )
