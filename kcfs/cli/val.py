"""The `kcfs val` command."""

from kcfs.evaluation.options import ValOptions
from kcfs.evaluation.validate import validate
from kcfs.support.allocator import keep_freed_memory

OPTIONS = ValOptions


def run(options: ValOptions, _started: float) -> int:
    """Validates, and returns the exit status."""
    keep_freed_memory()
    validate(options)
    return 0
