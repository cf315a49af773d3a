"""Decoded images in a folder, so that several processes decode each once and keep one copy."""

import shutil
from collections.abc import Callable
from pathlib import Path

import numpy as np
from filelock import FileLock

from kcfs.io.pixels import Pixels

_GENERATIONS_KEPT = 4  # a slow process may still need one that a quick one has left


class SharedArrays:
    """Arrays by name, as memory-mapped files. They belong to generations, and old ones go."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.generation = 0

    def enter(self, generation: int) -> None:
        """Moves on to a later generation of arrays."""
        self.generation = generation
        for old in self._folder.iterdir():
            if int(old.name) <= generation - _GENERATIONS_KEPT:
                shutil.rmtree(old, ignore_errors=True)

    def get(self, name: str, compute: Callable[[], Pixels]) -> Pixels:
        """The array of this name, read-only. The first process to ask for it computes it."""
        path = self._folder / str(self.generation) / f"{name}.npy"
        try:
            if not path.exists():
                with FileLock(path.with_suffix(".lock")):
                    if not path.exists():
                        np.save(partial := path.with_suffix(".part.npy"), compute())
                        partial.replace(path)
            return np.asarray(np.load(path, mmap_mode="r"))
        except OSError:  # a full disk, or a generation that has just gone
            return compute()
