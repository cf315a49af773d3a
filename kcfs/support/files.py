"""Finding, reading and writing files."""

import io
import os
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import BinaryIO

from kcfs.support.errors import InputError, UsageError

_PACKAGE = Path(__file__).resolve().parents[1]
# A wheel carries models/ and data/ inside the package; a checkout has them beside it.
BUNDLED = _PACKAGE / "bundled" if (_PACKAGE / "bundled").is_dir() else _PACKAGE.parent

MIB = 1 << 20
RUN_MARK = ".kcfs-run"  # an empty file that tells our output from users' images


def read_bytes(path: Path, limit: int) -> bytes:
    """Reads a file. One of more than `limit` bytes is refused before any of it is read."""
    try:
        if (size := path.stat().st_size) > limit:
            raise InputError(
                path, f"{size / MIB:,.0f} MiB is over the limit of {limit // MIB:,} MiB."
            )
        return path.read_bytes()
    except OSError as error:
        raise InputError(path, f"could not be read: {error.strerror}.") from error


def read_text(path: Path, limit: int) -> str:
    """Reads a UTF-8 file of at most `limit` bytes."""
    try:
        return io.TextIOWrapper(io.BytesIO(read_bytes(path, limit)), "utf-8-sig").read()
    except UnicodeDecodeError as error:
        raise InputError(path, "this is not UTF-8 text. Save it as UTF-8.") from error


def walk(folder: Path) -> Iterator[Path]:
    """The files below a folder, in order. Links are followed; hidden files and runs are not."""
    for parent, folders, files in os.walk(folder, onerror=_raise, followlinks=True):
        here = Path(parent)
        if RUN_MARK in files and here != folder:
            folders.clear()
            continue
        above = {path.resolve() for path in (here, *here.parents)}
        folders[:] = sorted(
            name
            for name in folders
            if not _is_hidden(name) and (here / name).resolve() not in above
        )
        yield from (here / name for name in sorted(files) if not _is_hidden(name))


def list_folder(folder: Path) -> list[Path]:
    return sorted((path for path in folder.iterdir() if not _is_hidden(path.name)), key=str)


def fold(name: str) -> str:
    """A name without the differences in case and accents' encoding that systems introduce."""
    return unicodedata.normalize("NFC", name).casefold()


def _is_hidden(name: str) -> bool:
    return name.startswith(".") or name == "__MACOSX"


def _raise(error: OSError) -> None:
    raise error


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Opens a file that takes the place of `path` only once it is whole and on disk."""
    partial = path.with_name(f".{path.name}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        kept = " The previous file is unchanged." if path.exists() else ""
        raise UsageError(f"{path}: could not be written: {error.strerror}.{kept}") from error
    finally:
        if partial.exists():
            partial.unlink()


@contextmanager
def building_folder(folder: Path) -> Iterator[Path]:
    """Gives a folder to fill, which gets the name `folder` only once it is whole."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=f".{folder.name}-", dir=folder.parent) as scratch:
        partial = Path(scratch, folder.name)
        partial.mkdir()
        yield partial
        if not folder.exists():  # another process may have been quicker
            partial.rename(folder)


def write_text(path: Path, text: str) -> None:
    """Replaces a UTF-8 file in one step."""
    with replacing(path) as file:
        file.write(text.encode(errors="backslashreplace"))


def cache_folder() -> Path:
    """Where generated and downloaded datasets are kept."""
    return Path(os.environ.get("KCFS_CACHE") or Path.home() / ".cache" / "kcfs")
