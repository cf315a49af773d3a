"""Letting a run finish its batch, and save, before Ctrl-C or SIGTERM stops it."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from kcfs.support.errors import Interrupted


@contextmanager
def deferred_interrupts() -> Iterator[list[int]]:
    """Defers SIGINT and SIGTERM, and yields a list that receives the first signal's number.

    A second signal raises `Interrupted` at once.
    """
    received: list[int] = []

    def handle(number: int, _frame: object) -> None:
        if received:
            raise Interrupted(number, "Stopped at once. The last checkpoint is unchanged.")
        received.append(number)

    # Python delivers signals to the main thread only.
    on_main_thread = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM) if on_main_thread else ()
    previous = {number: signal.signal(number, handle) for number in numbers}
    try:
        yield received
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
