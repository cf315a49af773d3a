"""Generated overhead scenes, so that everything can be tried without a dataset."""

from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator

from kcfs.io.images import write_image
from kcfs.io.pixels import Pixels
from kcfs.structures.arrays import Floats
from kcfs.support.files import atomic_folder, cache_folder, write_text
from kcfs.support.yamls import write_yaml

NAMES = ("airplane", "ship", "storage tank")
_SCENES = {"train": 64, "val": 16, "test": 8}
_WIDTH = 640
_HEIGHT = 480
_CELL = 80
_HALF_OUTLINES = {
    "airplane": [
        *((1, 0), (0.8, 0.11), (0.25, 0.12)),  # nose
        *((-0.25, 0.95), (-0.42, 0.95), (-0.18, 0.12)),  # wing
        *((-0.68, 0.1), (-0.95, 0.4), (-1, 0)),  # tail
    ],
    "ship": [(1, 0), (0.6, 0.27), (-0.9, 0.27), (-1, 0.15)],
    "storage tank": [
        (0.7 * np.cos(turn), 0.7 * np.sin(turn)) for turn in np.linspace(0, np.pi, 16)
    ],
}


def demo_dataset(oriented: bool = False) -> Path:
    """The path of the demo dataset's YAML. Its scenes are generated on first use."""
    folder = cache_folder() / ("demo-oriented" if oriented else "demo")
    if not folder.is_dir():
        with atomic_folder(folder) as partial:
            _write_scenes(partial, oriented)
    return folder / "demo.yaml"


def _write_scenes(folder: Path, oriented: bool) -> None:
    rng = np.random.default_rng(0)
    for split, count in _SCENES.items():
        for number in range(count):
            pixels, rows = _draw_scene(rng, oriented)
            write_image(folder / "images" / split / f"{split}{number:02}.jpg", pixels)
            write_text(folder / "labels" / split / f"{split}{number:02}.txt", "".join(rows))
    splits = {split: f"images/{split}" for split in _SCENES}
    write_yaml(folder / "demo.yaml", splits | {"names": list(NAMES)})


def _draw_scene(rng: Generator, oriented: bool) -> tuple[Pixels, list[str]]:
    """An image of land and water, and its YOLO rows. A grid cell has at most one object."""
    water = _smooth_noise(rng, 4) > 0.3
    land = np.array([112, 124, 88]) + _smooth_noise(rng, 12)[..., None] * [22, 10, 16]
    grain = rng.normal(0, 5, (_HEIGHT, _WIDTH, 1))
    ground = np.where(water[..., None], [38, 74, 104], land) + grain
    pixels = ground.clip(0, 255).astype(np.uint8)
    rows = []
    for cell in np.ndindex(_WIDTH // _CELL, _HEIGHT // _CELL):
        if rng.random() < 0.25:
            centre = (np.array(cell) + rng.uniform(0.4, 0.6, 2)) * _CELL
            name = "ship" if water[int(centre[1]), int(centre[0])] else NAMES[rng.choice([0, 2])]
            outline, quad = (centre + points for points in _outline(name, rng))
            colour = (rng.uniform(185, 240) + rng.uniform(-15, 15, 3)).tolist()
            cv2.fillPoly(pixels, [outline.round().astype(np.int32) + 2], (30, 36, 40), cv2.LINE_AA)
            cv2.fillPoly(pixels, [outline.round().astype(np.int32)], colour, cv2.LINE_AA)
            low = outline.min(axis=0)
            high = outline.max(axis=0) + 1
            values = quad + 0.5 if oriented else np.array([(low + high) / 2, high - low])
            shares = " ".join(f"{share:.5f}" for share in (values / [_WIDTH, _HEIGHT]).flat)
            rows.append(f"{NAMES.index(name)} {shares}\n")
    return pixels, rows


def _outline(name: str, rng: Generator) -> tuple[Floats, Floats]:
    """An object's points about its centre, and the corners of its oriented box."""
    half = np.array(_HALF_OUTLINES[name]) @ [1, 1j]
    heading = np.exp(1j * rng.uniform(0, 2 * np.pi))
    size = rng.uniform(16, 30)
    outline = np.concatenate([half, half[::-1].conj()]) * heading * size
    along = half.real.max() * np.array([-1, 1, 1, -1])
    across = half.imag.max() * np.array([-1j, -1j, 1j, 1j])
    quad = (along + across) * (size * (1 if name == "storage tank" else heading))
    return np.c_[outline.real, outline.imag], np.c_[quad.real, quad.imag]


def _smooth_noise(rng: Generator, cells: int) -> Floats:
    coarse = rng.normal(size=(cells, cells))
    smooth = cv2.resize(coarse, (_WIDTH, _HEIGHT), interpolation=cv2.INTER_CUBIC)
    return np.asarray(smooth, np.float64)
