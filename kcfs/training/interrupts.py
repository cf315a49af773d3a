"""Letting a run finish its batch, and save, before Ctrl-C or SIGTERM stops it."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from kcfs.support.errors import Interrupted


@contextmanager
def deferred_interrupts() -> Iterator[list[int]]:
    """Gives a list that receives the first signal's number. A second one stops at once."""
    received: list[int] = []

    def note(number: int, _frame: object) -> None:
        if received:
            raise Interrupted(number, "Stopped at once. The last checkpoint is unchanged.")
        received.append(number)

    # Python delivers signals to the main thread only.
    numbers = (
        (signal.SIGINT, signal.SIGTERM)
        if threading.current_thread() is threading.main_thread()
        else ()
    )
    previous = {number: signal.signal(number, note) for number in numbers}
    try:
        yield received
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
