"""The `kcfs ablate` command."""

from kcfs.studies.ablate import ablate
from kcfs.studies.options import AblateOptions
from kcfs.support.allocator import keep_freed_memory

OPTIONS = AblateOptions


def run(options: AblateOptions, _started: float) -> int:
    """Runs the study, and returns the exit status."""
    keep_freed_memory()
    ablate(options)
    return 0
