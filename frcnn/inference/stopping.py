"""Letting Ctrl-C and SIGTERM end a long job without losing its work."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def stop_requests(*, at_once: bool = False) -> Iterator[threading.Event]:
    """Turns the first SIGINT or SIGTERM into a request to stop.

    A second one raises KeyboardInterrupt, and with `at_once` so does the first.
    """
    stop = threading.Event()

    def request(*_: object) -> None:
        if at_once or stop.is_set():
            raise KeyboardInterrupt
        stop.set()

    on_main_thread = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM) if on_main_thread else ()
    previous = {number: signal.signal(number, request) for number in numbers}
    try:
        yield stop
    finally:
        for number, handler in previous.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)
