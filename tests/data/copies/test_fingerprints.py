"""Copies of an image are known by their fingerprints, and other images are not."""

from functools import cache
from itertools import count
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image, ImageEnhance, ImageFilter, ImageOps
from scipy.sparse import coo_matrix
from scipy.sparse.csgraph import connected_components

from kcfs.data.copies import neighbours
from kcfs.data.copies.fingerprints import FINGERPRINT_BYTES, find_copies, fingerprint
from kcfs.io.scenes import ImageFile
from tests.helpers import paint, scenes, shared

NUMBERS = count()
ROWS, COLUMNS = np.indices((240, 240)) / 240


@cache
def photo(seed):
    """Ground with detail of every size."""
    rng = np.random.default_rng(seed)
    ground = sum(cv2.resize(rng.normal(size=(n, n)), (320, 240)) for n in (5, 10, 20, 40, 80))
    return Image.fromarray((ground[..., None] * [30, 26, 20] + 130).clip(0, 255).astype(np.uint8))


def print_of(image, suffix=".jpg", **options):
    image.save(path := Path(f"{next(NUMBERS)}{suffix}"), **options)
    return fingerprint(ImageFile(path))


def pairs(*prints):
    return list(zip(*(rows.tolist() for rows in find_copies(*map(np.array, prints))), strict=True))


def next_frame(image):
    frame = image.crop((10, 0, 320, 233)).resize(image.size)
    for left in range(20, 280, 60):
        frame.paste("white", (left, left // 2, left + 20, left // 2 + 10))
    return frame


def noisy(image):
    noise = np.random.default_rng(0).normal(0, 10, (image.height, image.width, 1))
    return Image.fromarray((image + noise).clip(0, 255).astype(np.uint8))


CHANGES = {
    "smaller": lambda image: image.resize((128, 96)),
    "stretched": lambda image: image.resize((416, 416)),
    "black bars": lambda image: ImageOps.pad(image, (416, 416)),
    "grey bars": lambda image: ImageOps.pad(image, (640, 320), color=(114, 114, 114)),
    "white bars": lambda image: ImageOps.pad(image, (416, 416), color="white"),
    "one bar": lambda image: ImageOps.pad(image, (416, 416), centering=(0, 0)),
    "brighter": lambda image: ImageEnhance.Brightness(image).enhance(1.4),
    "darker": lambda image: ImageEnhance.Brightness(image).enhance(0.6),
    "gamma": lambda image: image.point(lambda value: 255 * (value / 255) ** 2),
    "hue": lambda image: Image.merge("RGB", image.split()[::-1]),
    "grey": lambda image: image.convert("L"),
    "blurred": lambda image: image.filter(ImageFilter.GaussianBlur(2)),
    "noisy": noisy,
    "next frame": next_frame,
    "cropped": lambda image: image.crop((8, 18, 296, 234)),
    "tilted": lambda image: image.rotate(4),
    "turned and flipped": lambda image: ImageOps.flip(image.resize((300, 300)).rotate(33)),
    **{way.name: lambda image, way=way: image.transpose(way) for way in Image.Transpose},
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_changed_copy_is_known(change):
    originals = [print_of(photo(seed)) for seed in range(4)]
    copies = [print_of(CHANGES[change](photo(seed))) for seed in (9, 2, 1)]
    assert pairs(copies, originals) == [(1, 2), (2, 1)]


def test_a_copy_is_known_in_any_format():
    deep = Image.fromarray(np.array(photo(0).convert("L"), np.uint16) * 40)
    copies = [print_of(photo(0), suffix) for suffix in (".png", ".tif", ".webp", ".bmp")]
    copies += [print_of(photo(0), quality=30), print_of(deep, ".png"), print_of(deep, ".tif")]
    assert pairs(copies, [print_of(photo(0))]) == [(row, 0) for row in range(7)]


@pytest.mark.parametrize(("ground", "noise"), [(0, 0), (128, 0), (70, 4), (128, 60)])
def test_a_darker_copy_of_objects_on_plain_ground_is_known(ground, noise):
    pixels = np.random.default_rng(0).normal(ground, noise, (480, 480, 3)).clip(0, 255)
    for left, top, right, bottom in ((40, 60, 130, 110), (300, 90, 350, 200), (160, 330, 260, 400)):
        pixels[top:bottom, left:right] = 220
    original, copy = (Image.fromarray((pixels * gain).astype(np.uint8)) for gain in (1, 0.6))
    assert pairs([print_of(copy)], [print_of(original, ".bmp")]) == [(0, 0)]


def sea(seed, border=None):
    slope = 60 + 4 * seed + (20 + seed) * COLUMNS + 15 * ROWS
    values = slope + np.random.default_rng(seed).normal(0, seed % 4, ROWS.shape)
    if border is not None:
        values[ROWS + COLUMNS < 0.9] = border
    return Image.fromarray(values.astype(np.uint8))


def boxed(seed):
    return ImageOps.pad(photo(seed).resize((320, 80)), (320, 320))


@pytest.mark.parametrize(
    "draw",
    [sea, lambda seed: sea(seed, 0), lambda seed: sea(seed, 255), boxed],
    ids=["sea", "black nodata", "white nodata", "letterbox"],
)
def test_a_shared_gradient_or_border_makes_no_copy(draw):
    prints = [one for seed in range(12) if (one := print_of(draw(seed))) is not None]
    assert len(prints) > 3
    assert not pairs(prints)


def test_alike_objects_on_other_ground_make_no_copy(tmp_path):
    layouts = [*scenes(30).values()] * 2
    paths = [paint(tmp_path / f"{number}.png", objects) for number, objects in enumerate(layouts)]
    assert not pairs([fingerprint(ImageFile(path)) for path in paths])


def test_a_flat_image_has_no_fingerprint():
    for colour in ("black", "teal"):
        assert print_of(Image.new("RGB", (90, 60), colour)) is None
    assert print_of(photo(0).resize((1, 1)), ".png") is None
    none = np.empty((0, FINGERPRINT_BYTES), np.uint8)
    assert pairs(none) == pairs(none, [print_of(photo(0))]) == []
    assert pairs([print_of(photo(0))], none) == []


def test_the_definition_holds_for_stored_fingerprints():
    board = np.random.default_rng(0).integers(0, 2, (35, 35))
    image = Image.fromarray((60 + 120 * board.repeat(4, 0).repeat(4, 1)).astype(np.uint8))
    by_hand = ((2 * board).reshape(-1, 5) @ [1, 3, 9, 27, 81]).astype(np.uint8)
    made = print_of(image, ".png")
    cells = (made[:, None] // [1, 3, 9, 27, 81] % 3).reshape(35, 35)
    assert np.corrcoef(cells.flat, board.flat)[0, 1] > 0.85
    assert pairs([made], [by_hand]) == [(0, 0)]


def test_groups_larger_than_a_leaf_are_linked_by_few_pairs(monkeypatch):
    monkeypatch.setattr(neighbours, "_LEAF_PAIRS", 64**2)
    rng = np.random.default_rng(0)
    distinct = rng.integers(0, 3, (200, 35, 35))
    sources = np.r_[np.arange(200), np.arange(40), np.zeros(150, int)]
    cells = np.array([np.rot90(distinct[source], rng.integers(4)) for source in sources])
    prints = (cells.reshape(len(cells), -1, 5) @ [1, 3, 9, 27, 81]).astype(np.uint8)
    first, second = find_copies(prints)
    assert np.array_equal(sources[first], sources[second])
    assert len(first) == 190
    graph = coo_matrix((np.ones(190), (first, second)), (390, 390))
    assert connected_components(graph, directed=False)[0] == 200
    assert pairs(prints[200:], prints[:200]) == list(enumerate(sources[200:].tolist()))


def test_nwpu_has_shifted_and_turned_copies():
    folder = shared("data/NWPU VHR-10 dataset/positive image set")
    val, train = (
        [fingerprint(ImageFile(folder / f"{number}.jpg")) for number in numbers]
        for numbers in ((337, 572, 285, 286), (367, 605, 321, 338, 573))
    )
    assert pairs(val, train) == [(0, 0), (1, 1), (2, 2)]
