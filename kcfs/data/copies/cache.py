"""Remembering results between runs, such as what was computed from a file.

A group of results has one log in the cache, with a line for each: key, value, checksum.
Lines are only ever appended, each in one write, so processes can share a log without locks.
"""

import hashlib
import os
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from threading import Lock

from kcfs.support.files import cache_folder

_LOADING = Lock()


def cached_for_file(name: str, path: Path, compute: Callable[[], bytes]) -> bytes:
    """The result of `compute`, which is remembered for as long as the file is unchanged."""
    try:
        status = path.stat()
    except OSError:
        return compute()  # which says what is wrong with the file
    # Copying and unpacking can preserve the modification time, but not the change time.
    state = f"{path.name} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
    return cached(name, str(path.absolute().parent), state, compute)


def cached(name: str, group: str, inputs: str, compute: Callable[[], bytes]) -> bytes:
    """The result of `compute`, from the cache of this name if it has one for these inputs."""
    key = _digest(os.fsencode(inputs))
    log = cache_folder() / name / _digest(os.fsencode(group)).decode()
    with _LOADING:
        results = _load(log)
    if key not in results:
        results[key] = compute()
        _append(log, key, results[key])
    return results[key]


@cache
def _load(log: Path) -> dict[bytes, bytes]:
    results = {}
    with suppress(OSError), log.open("rb") as lines:
        for line in lines:
            entry, _, checksum = line.rstrip().rpartition(b" ")
            if checksum == _digest(entry):
                key, _, value = entry.partition(b" ")
                results[key] = bytes.fromhex(value.decode())
    return results


def _append(log: Path, key: bytes, value: bytes) -> None:
    entry = b"%s %s" % (key, value.hex().encode())
    with suppress(OSError):  # without a cache, the next run is only slower
        log.parent.mkdir(parents=True, exist_ok=True)
        with log.open("ab") as file:
            file.write(b"\n%s %s" % (entry, _digest(entry)))  # a torn line ends here


def _digest(content: bytes) -> bytes:
    return hashlib.blake2b(content, digest_size=12).hexdigest().encode()
