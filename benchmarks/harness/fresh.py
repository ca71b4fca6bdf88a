"""frcnn's time where its pool of memory cannot help, taken in new processes."""

import pickle
import subprocess
import sys
import time
from collections.abc import Sequence
from itertools import cycle
from statistics import median

from frcnn import kernels
from frcnn.check.workloads import Call

PROCESSES = 3
# Calls go on until one of these is passed, which bounds the memory of their results.
SECONDS, MOST_CALLS = 0.03, 300
Turns = Sequence[Sequence[Call]]  # The calls of one turn are timed together.


def first_and_kept(turns: Turns, environment: dict[str, str]) -> tuple[float, float]:
    """The seconds of a process's first turn, and of a later one while all results are alive."""
    job = pickle.dumps(turns)
    command = [sys.executable, "-m", __name__]
    path = {"PYTHONPATH": ":".join(sys.path), "FRCNN_NUM_THREADS": str(kernels.num_threads())}
    printed = [
        subprocess.check_output(command, input=job, env=environment | path, cwd="/")
        for _ in range(PROCESSES)
    ]
    first, kept = zip(*(map(float, line.split()) for line in printed))
    return median(first), median(kept)


def _measure(turns: Turns) -> tuple[float, float]:
    results, times = [], []
    for calls in cycle(turns):
        start = time.perf_counter()
        results.append([call.on(kernels) for call in calls])
        times.append(time.perf_counter() - start)
        if len(times) > 3 and (sum(times[1:]) > SECONDS or len(times) > MOST_CALLS):
            break
    return times[0], median(times[1:])


if __name__ == "__main__":
    print(*_measure(pickle.load(sys.stdin.buffer)))
