import json
from pathlib import Path

import numpy as np
import pytest
import rasterio
import shapely
from pyproj import CRS, Transformer
from rasterio.control import GroundControlPoint
from rasterio.rpc import RPC
from rasterio.transform import Affine

import kcfs
from tests.scenery import UTM, on_map, painted, read_layer, write_raster

BOX, SIZE = (1100, 300, 1140, 360), (1500, 400)
CUSTOM = "+proj=aea +lat_1=29.5 +lat_2=45.5 +lat_0=23 +lon_0=-96.3 +datum=WGS84 +units=us-ft"
PLACES = {
    "utm": UTM,
    "geographic": {"crs": "EPSG:4326", "transform": Affine(3e-6, 0, 151.2, 0, -3e-6, -33.8)},
    "northing first": {
        "crs": "EPSG:2193",
        "transform": Affine(0.3, 0, 1_750_000, 0, -0.3, 5_430_000),
    },
    "rotated": UTM | {"transform": UTM["transform"] @ Affine.rotation(33)},
    "south up": UTM | {"transform": UTM["transform"] @ Affine.scale(1, -1)},
    "custom": {"crs": CUSTOM, "transform": Affine(2, 0, -673_425, 0, -2, 2_130_165)},
}


@pytest.fixture
def detect(oracle, cli):
    def run(*flags, box=BOX, tags=None, **place):
        write_raster(Path("a.tif"), painted([(1, *box)], SIZE), **place)
        if tags:
            with rasterio.open("a.tif", "r+") as file:
                file.update_tags(**tags)
        return cli("detect", "--weights", "any.pt", "--source", "a.tif", "--exist-ok", *flags)

    return run


def assert_on_box(corners, to_pixels, tolerance=0.01):
    assert (
        shapely.hausdorff_distance(
            shapely.Polygon([to_pixels(*corner) for corner in corners]), shapely.box(*BOX)
        )
        < tolerance
    )


@pytest.mark.parametrize("place", PLACES.values(), ids=PLACES)
def test_a_painted_object_lands_on_its_place(detect, place):
    detect(**place)
    crs, [shape], fields = read_layer("runs/detect/exp/a.gpkg")
    assert (fields["class"].tolist(), fields["score"].tolist()) == (["storage tank"], [0.8])
    back = Transformer.from_crs(CRS(crs), place["crs"], always_xy=True)
    assert back.transform(*shape.bounds[:2]) == pytest.approx(shape.bounds[:2], abs=1e-6)
    assert_on_box(shape.exterior.coords, lambda x, y: ~place["transform"] @ (x, y))

    detect("--geo-format", "geojson", **place)
    document = json.loads(Path("runs/detect/exp/a.geojson").read_bytes())
    [ring] = document["features"][0]["geometry"]["coordinates"]
    back = Transformer.from_crs("OGC:CRS84", place["crs"], always_xy=True)
    assert_on_box(ring, lambda x, y: ~place["transform"] @ back.transform(x, y))
    assert shapely.LinearRing(ring).is_ccw
    assert "crs" not in document


@pytest.mark.parametrize("kind", ["Area", "Point"])
def test_the_first_pixel_maps_to_its_outer_edges(detect, kind):
    place = PLACES["geographic"]
    detect(box=(0, 0, 1, 1), tags={"AREA_OR_POINT": kind}, **place)
    with rasterio.open("a.tif") as file:
        expected = on_map((0, 0, 1, 1), file.transform)
    assert read_layer("runs/detect/exp/a.gpkg")[1][0].bounds == pytest.approx(
        expected.bounds, abs=1e-12
    )


def test_ground_control_points_are_used(detect):
    transform = PLACES["rotated"]["transform"]
    points = [GroundControlPoint(y, x, *transform @ (x, y)) for x in (0, 1500) for y in (0, 400)]
    detect(crs=UTM["crs"], gcps=points)
    assert_on_box(
        read_layer("runs/detect/exp/a.gpkg")[1][0].exterior.coords, lambda x, y: ~transform @ (x, y)
    )


def test_rpcs_are_used_at_a_stated_height(detect):
    one, east, north, up = np.eye(20)[:4]
    rpcs = RPC(
        height_off=350,
        height_scale=100,
        lat_off=40,
        lat_scale=0.001,
        long_off=10,
        long_scale=0.004,
        line_off=200,
        line_scale=200,
        line_num_coeff=list(0.1 * up - north),
        line_den_coeff=list(one),
        samp_off=750,
        samp_scale=750,
        samp_num_coeff=list(east),
        samp_den_coeff=list(one),
    )
    assert "350 m above" in detect(rpcs=rpcs).out
    # RPCs count from the centre of the first pixel.
    assert_on_box(
        read_layer("runs/detect/exp/a.gpkg")[1][0].exterior.coords,
        lambda x, y: (750.5 + (x - 10) / 0.004 * 750, 200.5 - (y - 40) / 0.001 * 200),
        0.05,
    )


@pytest.mark.filterwarnings("ignore:.*(geotransform|identity)")
@pytest.mark.parametrize("place", [{}, {"crs": UTM["crs"]}, {"transform": UTM["transform"]}])
def test_pixels_are_never_passed_off_as_a_map(detect, place):
    detect(**place)
    assert [path.name for path in Path("runs/detect/exp").glob("a.*")] == ["a.tif"]
    with pytest.raises(kcfs.UsageError, match="no georeference"):
        kcfs.load("any.pt")("a.tif")[0].save("a.gpkg")


def test_a_scene_without_objects_gives_an_empty_layer(detect):
    detect(box=(0, 0, 0, 0), **UTM)
    crs, shapes, fields = read_layer("runs/detect/exp/a.gpkg")
    assert (crs, len(shapes), list(fields)) == (UTM["crs"], 0, ["class", "score"])


def test_a_raster_of_mars_gets_a_layer_but_no_geojson(detect, cli):
    detect(**UTM | {"crs": "+proj=eqc +R=3396190"})
    assert len(read_layer("runs/detect/exp/a.gpkg")[1]) == 1
    command = ("detect", "--weights", "any.pt", "--source", "a.tif", "--geo-format", "geojson")
    assert "no place in WGS84" in cli(*command, status=1).err
