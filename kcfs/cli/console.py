"""Showing the library's messages in a terminal."""

import io
import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TextIO

from tqdm import tqdm

from kcfs.support.progress import log


class _AboveProgressBars(logging.Handler):
    def __init__(self, stream: TextIO) -> None:
        super().__init__()
        self.stream = stream

    def emit(self, record: logging.LogRecord) -> None:
        warning = record.levelno >= logging.WARNING
        stream = sys.stderr if warning else self.stream
        text = ("Warning: " if warning else "") + record.getMessage()
        if stream.isatty():
            tqdm.write(text, stream)
        else:
            print(text, file=stream, flush=True)


@contextmanager
def console(stream: TextIO) -> Iterator[None]:
    """Prints the library's log to `stream`, and its warnings to stderr, while it is entered."""
    if isinstance(stream, io.TextIOWrapper):
        stream.reconfigure(errors="backslashreplace")  # a name must never stop a run
    handler = _AboveProgressBars(stream)
    level = log.level
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    try:
        yield
    finally:
        log.removeHandler(handler)
        log.setLevel(level)
