"""The `kcfs export` command."""

from kcfs.export.export import ExportOptions, export

OPTIONS = ExportOptions


def run(options: ExportOptions, _started: float) -> int:
    """Exports the model, and returns the exit status."""
    export(options)
    return 0
