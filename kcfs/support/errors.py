"""The errors that are shown to a user as a message, and helpers to word them."""

import difflib
from collections.abc import Iterable
from pathlib import Path


class UsageError(Exception):
    """Bad input. The message names the file, line or option, and what to do about it."""


class InputError(UsageError):
    """A mistake in one file, which need not stop the work on others."""

    def __init__(self, path: Path, cause: str, line: int | None = None) -> None:
        super().__init__(path, cause, line)
        self.path = path
        self.cause = cause
        self.line = line

    def __str__(self) -> str:
        return f"{self.path}{f', line {self.line}' if self.line else ''}: {self.cause}"


class Interrupted(KeyboardInterrupt):
    """Raised when a signal has stopped the work cleanly. `advice` is a message for the user."""

    def __init__(self, signal: int, advice: str) -> None:
        super().__init__(signal, advice)
        self.signal = signal
        self.advice = advice


def suggest(word: object, choices: Iterable[str]) -> str:
    """A sentence with the choice nearest to a mistyped word, or else with all choices."""
    known = sorted(choices)
    nearest = difflib.get_close_matches(str(word), known, n=1)
    return f"Did you mean '{nearest[0]}'?" if nearest else f"Choose from: {', '.join(known)}."


def as_sentence(error: Exception) -> str:
    """An error's message, with a full stop added unless it ends in one or in a question mark."""
    return str(error) if str(error).endswith((".", "?")) else f"{error}."
