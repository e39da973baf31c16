"""A port of workload.lua, for cProfile. Usage: workload.py COUNT [profile]. Prints the CPU seconds."""

import cProfile
import sys
import time


def advance_state(state, i):
    mixed = (state * 31 + i) % 1000003
    if mixed % 2 == 0:
        mixed = mixed + 7
    return mixed


def run_workload(count):
    state, recent = 1, [0] * 8
    for i in range(count):
        state = advance_state(state, i)
        recent[i % 8] = state
    return state


if sys.argv[2:]:
    cProfile.Profile().enable()
start = time.process_time()
run_workload(int(sys.argv[1]))
print(time.process_time() - start)
