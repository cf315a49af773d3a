"""One wide scene, as a single raster and as a mosaic of three."""

from pathlib import Path

import numpy as np
import rasterio

from tests.helpers import write
from tests.runs import RUN, rows_of
from tests.scenery import UTM, painted, write_raster

SIZE = (3072, 512)  # three windows, from x = 0, 960 and 1920
OBJECTS = [(0, 100, 50, 140, 90), (0, 1300, 50, 1340, 90), (1, 1600, 50, 1640, 90)]
OBJECTS += [(1, 1600, 300, 1640, 340), (0, 2800, 400, 2840, 440)]
DETECT = ("detect", "--weights", "any.pt", "--save-csv", "--source")


def found_boxes():
    rows = rows_of(RUN / "predictions.csv")
    return sorted(tuple(round(float(row[key])) for key in ("x1", "y1", "x2", "y2")) for row in rows)


def boxes_of(objects):
    return sorted(tuple(box) for _, *box in objects)


def scene(objects=OBJECTS, dtype=np.uint8, **layout):
    pixels = painted(objects, SIZE).astype(dtype)
    pixels[-16:, :, 1] = 250  # so that a stretch reaches the objects' brightness
    return write_raster(Path("a.tif"), pixels, compress="deflate", **UTM, **layout)


def mosaic(objects):
    """A VRT of a VRT of three rasters, of which only those that differ are written anew."""
    for number, part in enumerate(np.hsplit(painted(objects, SIZE), 3)):
        path = Path(f"{number}.tif")
        if not path.exists() or (rasterio.open(path).read(1) != part[..., 0]).any():
            write_raster(path, part, **UTM)
    if not Path("all.vrt").exists():
        write_vrt("inner.vrt", {f"{number}.tif": (1024 * number, 1024) for number in range(3)})
        write_vrt("all.vrt", {"inner.vrt": (0, 3072)})


def write_vrt(name, sources):
    bands = "".join(
        f'<VRTRasterBand dataType="Byte" band="{band}">'
        + "".join(
            f'<SimpleSource><SourceFilename relativeToVRT="1">{source}</SourceFilename>'
            f'<SourceBand>{band}</SourceBand><SrcRect xOff="0" yOff="0" xSize="{width}" '
            f'ySize="512"/><DstRect xOff="{left}" yOff="0" xSize="{width}" ySize="512"/>'
            "</SimpleSource>"
            for source, (left, width) in sources.items()
        )
        + "</VRTRasterBand>"
        for band in (1, 2, 3)
    )
    write(Path(name), f'<VRTDataset rasterXSize="3072" rasterYSize="512">{bands}</VRTDataset>')
