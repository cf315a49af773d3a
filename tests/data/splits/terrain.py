"""Photos, tiles and chips of textured ground, for the tests of splits."""

import re

import cv2
import numpy as np
import shapely
from PIL import Image
from rasterio.transform import Affine

from tests.helpers import write, yolo_text
from tests.scenery import UTM, on_map, write_layer, write_raster


def terrain(seed, size, objects=()):
    """Ground with detail at every scale, and red objects."""
    rng = np.random.default_rng(seed)
    layers = (
        cv2.resize(rng.normal(0, 14, (size[1] // cell + 2, size[0] // cell + 2)), size)
        for cell in (3, 8, 24)
    )
    pixels = (85 + sum(layers))[..., None].repeat(3, axis=2).clip(0, 150).astype(np.uint8)
    for _, left, top, right, bottom in objects:
        pixels[top:bottom, left:right] = (240, 40, 40)
    return pixels


def save_labelled(folder, name, image, objects):
    (folder / "images").mkdir(parents=True, exist_ok=True)
    image.save(folder / "images" / f"{name}.jpg", quality=80)
    write(folder / "labels" / f"{name}.txt", yolo_text(objects, image.size))


def photo(number):
    objects = [(0, 20 + 3 * number % 90, 30, 40 + 3 * number % 90, 50)]
    return Image.fromarray(terrain(number, (160, 128), objects)), objects


def grid_of_objects(side, step=50):
    return [(0, x, y, x + 14, y + 14) for x in range(15, side, step) for y in range(15, side, step)]


def clip_to_window(objects, left, top, side):
    return [
        (c, x1 - left, y1 - top, x2 - left, y2 - top)
        for c, x1, y1, x2, y2 in objects
        if left <= x1 and top <= y1 and x2 <= left + side and y2 <= top + side
    ]


def write_tiles(folder, pattern, scene=1, side=700):
    """Tiles of 100 px that overlap by half."""
    objects = grid_of_objects(side)
    pixels = terrain(scene, (side, side), objects)
    for x in range(0, side - 99, 50):
        for y in range(0, side - 99, 50):
            name = pattern.format(scene=scene, x=x, y=y, right=x + 100, bottom=y + 100)
            tile = Image.fromarray(pixels[y : y + 100, x : x + 100])
            save_labelled(folder, name, tile, clip_to_window(objects, x, y, 100))
    return folder


def write_chips(folder, corners, objects, side=100):
    for number, (x, y) in enumerate(corners):
        place = UTM | {"transform": UTM["transform"] @ Affine.translation(x, y)}
        write_raster(folder / f"{x}-{y}-{number}.tif", terrain(number, (side, side)), **place)
    write_layer(folder / "labels.gpkg", [on_map(one[1:]) for one in objects])
    return folder


def ground(ids, side=100):
    """Of tiles and chips whose names end in their corner, and of their parts."""
    boxes = []
    for name in ids:
        if chip := re.fullmatch(r"(\d+)-(\d+)-\d+\.tif(?: \[(\d+):(\d+), (\d+):(\d+)\])?", name):
            x, y = int(chip[1]), int(chip[2])
            left, right, top, bottom = map(int, chip.groups()[2:]) if chip[3] else (0, side) * 2
            boxes.append(shapely.box(x + left, y + top, x + right, y + bottom))
        else:
            x, y = map(int, re.search(r"(?:__\d+__|scene\d_)(\d+)_+(\d+)", name).groups())
            boxes.append(shapely.box(x, y, x + side, y + side))
    return shapely.union_all(boxes)
