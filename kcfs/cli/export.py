"""`kcfs export`"""

from kcfs.inference.export import ExportOptions, export

OPTIONS = ExportOptions


def run(options: ExportOptions, _started: float) -> int:
    export(options)
    return 0
