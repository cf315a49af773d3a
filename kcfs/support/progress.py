"""Messages and progress bars. Both are silent unless the `kcfs` logger is at INFO."""

from __future__ import annotations

import logging
import sys
from collections.abc import Iterable
from typing import Any, TypeVar

from tqdm import tqdm

T = TypeVar("T")

log = logging.getLogger("kcfs")
log.addHandler(logging.NullHandler())


def progress(items: Iterable[T] | None, title: str, **style: Any) -> tqdm[T]:
    """A bar that appears after a second and, in a log file, is redrawn seldom."""
    interval = 0.2 if sys.stderr is not None and sys.stderr.isatty() else 30
    bar: tqdm[Any] = tqdm(
        items,
        desc=title,
        disable=not log.isEnabledFor(logging.INFO),
        leave=False,
        delay=1,
        mininterval=interval,
        maxinterval=interval * 2,
        dynamic_ncols=True,
        **style,
    )
    return bar


def progress_bar(title: str) -> tqdm[None]:
    """A bar from 0 to 1, whose owner updates it and says how long is left."""
    return progress(None, title, total=1, bar_format="{l_bar}{bar}|{postfix}")
