"""`kcfs export`"""

from kcfs.export.export import ExportOptions, export

OPTIONS = ExportOptions


def run(options: ExportOptions, _started: float) -> int:
    export(options)
    return 0
