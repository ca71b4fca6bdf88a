"""How one contender is timed."""

import time
from collections.abc import Callable
from typing import Any

BUDGET = 0.15  # Seconds of timed calls, unless the fewest rounds take longer.
WARM_UP = 0.03
SHORTEST_ROUND = 2e-4


def settle() -> None:
    """Waits, for up to two seconds, until no thread of this process is spinning."""
    for _ in range(200):
        before = time.process_time()
        time.sleep(0.01)
        if time.process_time() - before < 0.001:
            return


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
    if seconds < 2 * BUDGET:
        start, calls = time.perf_counter(), 0
        while (elapsed := time.perf_counter() - start) < WARM_UP:
            run()
            calls += 1
        seconds = elapsed / calls
    iterations = 1 + int(SHORTEST_ROUND / seconds)
    fewest = 5 if seconds < 0.1 else 3 if seconds < 1 else 2

    def discard() -> None:  # Freeing the result is part of a call's cost.
        run()

    rounds = max(fewest, int(BUDGET / seconds / iterations))
    benchmark.pedantic(discard, rounds=rounds, iterations=iterations)
