"""Progress bars that suit both a terminal and a log file."""

import os
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

from tqdm import tqdm

Item = TypeVar("Item")
Result = TypeVar("Result")


def progress_bar(items: Iterable[Any] | None, label: str, total: int, **options: Any) -> tqdm:
    """A bar on stderr that stays away from short jobs, and updates seldom in a log file."""
    interval = 0.2 if sys.stderr.isatty() else 15.0
    defaults: dict[str, Any] = {"delay": max(1.0, interval), "leave": False, "unit": "picture"}
    return tqdm(items, label, total, mininterval=interval, maxinterval=60, **defaults | options)


def map_in_threads(
    function: Callable[[Item], Result], items: Sequence[Item], label: str, threads: int = 0
) -> Iterator[Result]:
    """Results in order, with few in flight, so that memory stays flat and Ctrl-C is prompt."""
    threads = threads or min(16, len(os.sched_getaffinity(0)))
    pending: deque[Future[Result]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for item in progress_bar(items, label, len(items)):
            pending.append(pool.submit(function, item))
            if len(pending) > 2 * threads:
                yield pending.popleft().result()
        for future in pending:
            yield future.result()
