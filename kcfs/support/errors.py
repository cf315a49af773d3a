"""The error for mistakes that a user can mend."""

import difflib
from collections.abc import Iterable


class UsageError(Exception):
    """Bad input. The message names the file, line or option, and what to do about it."""


def suggest(word: object, choices: Iterable[str]) -> str:
    """A sentence with the choice nearest to a mistyped word, or else with all choices."""
    known = sorted(choices)
    nearest = difflib.get_close_matches(str(word), known, n=1)
    return f"Did you mean '{nearest[0]}'?" if nearest else f"Choose from: {', '.join(known)}."
