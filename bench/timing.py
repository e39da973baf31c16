"""Helpers that run and time subprocesses, and print Markdown tables."""

import os
import random
import re
import shlex
import subprocess
import tempfile
import threading
import time
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean, median

SAMPLE_SECONDS = 0.01


class BenchmarkError(Exception):
    """A program failed, or printed something other than the expected output."""


@dataclass
class Result:
    seconds: float
    memory: float  # KiB; 0 when the process ended before it could be sampled


def parse_peak_memory(status):
    """Return the peak resident size in the text of a /proc/PID/status file, or 0."""
    match = re.search(rb"VmHWM:\s*(\d+)", status)
    return int(match[1]) if match else 0


def run_command(command):
    """Run a command once; return its Result and its output.

    Memory is sampled from /proc, because ru_maxrss would include both this script's size at the
    fork and the compiler's worker.
    """
    peaks = [0]
    finished = threading.Event()

    def sample_memory(pid):
        while not finished.wait(SAMPLE_SECONDS):
            try:
                peaks.append(parse_peak_memory(Path(f"/proc/{pid}/status").read_bytes()))
            except OSError:
                return

    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as messages:
        start = time.perf_counter()
        process = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=output, stderr=messages
        )
        threading.Thread(target=sample_memory, args=(process.pid,), daemon=True).start()
        status = process.wait()
        seconds = time.perf_counter() - start
        finished.set()
        if status != 0:
            messages.seek(0)
            stderr_text = messages.read().decode(errors="replace")
            raise BenchmarkError(f"{shlex.join(command)}: exit status {status}\n{stderr_text}")
        output.seek(0)
        return Result(seconds, max(peaks)), output.read()


def measure_commands(commands, runs):
    """Run each command `runs` times, interleaved, and return the median Result for each key.

    All commands must print the same output. The order is shuffled between rounds, because page
    allocation can be slower after a process with a large heap has exited.
    """
    results = {key: [] for key in commands}
    expected = None
    order = list(commands.items())
    shuffler = random.Random(0)
    for round_index in range(runs):
        if round_index > 0:
            shuffler.shuffle(order)
        for key, command in order:
            result, output = run_command(command)
            if expected is None:
                expected = output
            if output != expected:
                line = os.path.commonprefix([output, expected]).count(b"\n") + 1
                raise BenchmarkError(f"{shlex.join(command)}: the output differs at line {line}")
            results[key].append(result)
    return {
        key: Result(median(r.seconds for r in each), median(r.memory for r in each))
        for key, each in results.items()
    }


def count_instructions(command, **options):
    """Run a command once under valgrind; return its instruction count and its output."""
    counter = ["valgrind", "--tool=cachegrind", "--cache-sim=no", "--cachegrind-out-file=/dev/null"]
    finished = subprocess.run(
        [*counter, *map(str, command)], capture_output=True, text=True, check=True, **options
    )
    return int(
        re.search(r"I\s+refs:\s+([\d,]+)", finished.stderr)[1].replace(",", "")
    ), finished.stdout


def strip_debug_info(program, directory):
    """Return a copy without clang's debug information, which Debian 12's valgrind cannot read."""
    copy = str(Path(directory) / Path(program).name)
    subprocess.run(["strip", "--strip-debug", "-o", copy, program], check=True)
    return copy


def compute_ratio(results, quantity, numerator_mode, denominator_mode):
    if numerator_mode not in results or denominator_mode not in results:
        return None
    numerator, denominator = (
        getattr(results[numerator_mode], quantity),
        getattr(results[denominator_mode], quantity),
    )
    return numerator / denominator if numerator and denominator else None


def compute_mean_ratio(rows, column):
    ratios = [compute_ratio(results, *column) for results in rows]
    return geometric_mean(ratios) if ratios and all(ratios) else None


def print_table(header, rows):
    """Print rows of text. The first column is aligned left, and the others right."""
    table = [header, *rows]
    widths = [max(3, *map(len, column)) for column in zip(*table)]
    table.insert(1, ["-" * widths[0]] + ["-" * (width - 1) + ":" for width in widths[1:]])
    for name, *cells in table:
        padded = [name.ljust(widths[0])] + [c.rjust(w) for c, w in zip(cells, widths[1:])]
        print("| " + " | ".join(padded) + " |")
    print(flush=True)
