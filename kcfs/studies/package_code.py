"""The source of the parts of kcfs that shape training and scoring."""

import ast
import hashlib
from functools import cache
from pathlib import Path

_PACKAGE = Path(__file__).parents[1]
# All else counts, so that a new module is never overlooked.
_WITHOUT_EFFECT = (
    "__main__.py",
    "api.py",
    "cli",
    "data/convert.py",
    "data/formats/coco_writing.py",
    "evaluation/mistakes.py",
    "evaluation/plots.py",
    "evaluation/predictions.py",
    "evaluation/report.py",
    "evaluation/review.py",
    "evaluation/saving.py",
    "evaluation/summary.py",
    "export",
    "inference/detect.py",
    "inference/journal.py",
    "inference/resume.py",
    "inference/writers",
    "io/vectors/writing.py",
    "io/video.py",
    "studies/ablate.py",
    "studies/findings.py",
    "studies/markup.py",
    "studies/plot.py",
    "studies/statistics.py",
    "studies/tables.py",
    "support/progress.py",
    "support/run_files.py",
    "support/tables.py",
    "training/records.py",
    "training/tensorboard.py",
    "visuals",
)


def package_code() -> list[str]:
    """A digest of each module, without its comments, docstrings and layout.

    A file that was edited since this process began counts in both forms, as either may be running.
    """
    return sorted(set(map(_source_digest, [*_AT_IMPORT, *_sources()])))


def _sources() -> list[bytes]:
    return [
        path.read_bytes()
        for path in _PACKAGE.rglob("[!.]*.py")
        if not path.relative_to(_PACKAGE).as_posix().startswith(_WITHOUT_EFFECT)
    ]


@cache
def _source_digest(source: bytes) -> str:
    try:
        tree = ast.parse(source)
    except SyntaxError:  # an edit in progress, or a file that nothing imports
        return hashlib.sha256(source).hexdigest()
    for node in ast.walk(tree):
        kinds = ast.Module | ast.ClassDef | ast.FunctionDef
        if isinstance(node, kinds) and ast.get_docstring(node, clean=False) is not None:
            del node.body[0]
    return hashlib.sha256(ast.dump(tree).encode()).hexdigest()


_AT_IMPORT = _sources()
