"""How one contender is timed."""

import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

BUDGET = 0.15  # Seconds of timed calls, unless the fewest rounds take longer.
WARM_UP, LONGEST_WARM_UP = 0.03, 0.6
SHORTEST_ROUND = 2e-4


def settle() -> None:
    """Waits, for up to two seconds, until no thread of this process is spinning."""
    for _ in range(200):
        before = time.process_time()
        time.sleep(0.01)
        if time.process_time() - before < 0.001:
            return


def _queued() -> float:
    """The seconds that this process's threads have spent waiting for a core."""
    nanoseconds = 0
    for path in Path("/proc/self/task").glob("*/schedstat"):
        with suppress(OSError):  # The thread has ended.
            nanoseconds += int(path.read_text().split()[1])
    return nanoseconds / 1e9


def warm_up(run: Callable[[], Any]) -> float:
    """Returns the seconds that a call takes.

    Linux may wake a library's threads on one core, where each spins while it waits for the other
    and a call takes 30 times as long. So the warm-up starts anew while threads queue for cores.
    """
    deadline = time.perf_counter() + LONGEST_WARM_UP
    while True:
        queued, start, calls = _queued(), time.perf_counter(), 0
        while (elapsed := time.perf_counter() - start) < WARM_UP:
            run()
            calls += 1
        if _queued() - queued < elapsed / 2 or time.perf_counter() > deadline:
            return elapsed / calls


def time_calls(benchmark: Any, run: Callable[[], Any], check: Callable[[Any], None]) -> None:
    """Checks the first call's result, and hands further calls to pytest-benchmark."""
    start = time.perf_counter()
    result = run()
    seconds = time.perf_counter() - start
    check(result)
    del result
    if benchmark.disabled:
        benchmark(lambda: None)
        return
    settle()
    if seconds < 2:  # The first calls also grow the heap.
        seconds = warm_up(run)
    iterations = 1 + int(SHORTEST_ROUND / seconds)
    fewest = 5 if seconds < 0.1 else 3 if seconds < 0.5 else 2 if seconds < 2 else 1

    def discard() -> None:  # Freeing the result is part of a call's cost.
        run()

    rounds = max(fewest, int(BUDGET / seconds / iterations))
    benchmark.pedantic(discard, rounds=rounds, iterations=iterations)
