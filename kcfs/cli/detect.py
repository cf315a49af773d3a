"""The `kcfs detect` command."""

from kcfs.inference.detect import PartlyRead, detect
from kcfs.inference.options import DetectOptions
from kcfs.support.allocator import keep_freed_memory
from kcfs.support.progress import log

OPTIONS = DetectOptions


def run(options: DetectOptions, _started: float) -> int:
    """Detects, and returns the exit status: 1 if an input was skipped or partly read."""
    keep_freed_memory()
    skipped = detect(options)
    for error in skipped:
        log.warning("%s %s", "partly read" if isinstance(error, PartlyRead) else "skipped", error)
    return 1 if skipped else 0
