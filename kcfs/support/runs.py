"""Run folders, and the names of the files in them."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from string import digits

from filelock import FileLock, Timeout

from kcfs.support.errors import UsageError
from kcfs.support.files import RUN_MARK, fold_name
from kcfs.support.options import FolderOptions


def make_run_folder(project: str | Path, name: str, exist_ok: bool) -> Path:
    """Creates `project/name`. A taken name becomes name2, name3… unless `exist_ok`."""
    folder = Path(project, name)
    folder.parent.mkdir(parents=True, exist_ok=True)
    for number in count(2):
        with suppress(FileExistsError):
            folder.mkdir(exist_ok=exist_ok)
            break
        folder = Path(project, f"{name}{number}")
    if not (folder / RUN_MARK).exists():  # an empty one is from before outputs were listed
        (folder / RUN_MARK).write_text("kcfs wrote to this folder.\n", encoding="utf-8")
    return folder


@contextmanager
def lock_run(folder: Path, command: str) -> Iterator[None]:
    """Keeps other runs of a command out of a folder. The lock ends with its process."""
    try:
        lock = FileLock(folder / f".kcfs-{command}.lock").acquire(timeout=0)
    except Timeout as error:
        advice = "Let it finish, or stop it first."
        raise UsageError(f"{folder}: another {command} is still running there. {advice}") from error
    with lock:
        yield


def distinct_stems(paths: Sequence[Path]) -> list[Path]:
    """Renames paths so that no stems clash: 1.jpg and 1.png become 1.jpg.jpg and 1.png.png."""
    names = list(paths)
    stems = Counter(_stem(name) for name in names)
    taken = {stem for stem, count in stems.items() if count == 1}
    for position, name in enumerate(names):
        if stems[_stem(name)] > 1:
            names[position] = name.with_name(name.name + name.suffix)
            while _stem(names[position]) in taken:
                names[position] = names[position].with_stem(f"{names[position].stem}_")
            taken.add(_stem(names[position]))
    return names


def _stem(name: Path) -> str:
    return fold_name(name.with_suffix("").as_posix())


def latest_run(project: str, name: str, marker: Path) -> Path | None:
    """Finds the run folder whose file `marker` is newest, or None if no folder has that file.

    It searches name, name2, name3 and so on or, for the default name, the whole project.
    """
    runs = [folder for folder in Path(project).glob("*") if (folder / marker).is_file()]
    named = [run for run in runs if name in (FolderOptions.name, run.name, run.name.rstrip(digits))]
    return max(named, key=lambda run: (run / marker).stat().st_mtime_ns, default=None)
