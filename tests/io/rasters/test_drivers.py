"""Input files must not make GDAL read from a server, or read files of other formats."""

import shutil
from contextlib import suppress
from pathlib import Path
from xml.sax.saxutils import escape

import numpy as np
import pytest
import rasterio
import rasterio.shutil
from PIL import Image
from rasterio.control import GroundControlPoint
from rasterio.vrt import WarpedVRT

import kcfs
from kcfs.io.scenes import ImageFile, Scene
from kcfs.io.vectors.layer import VectorLayer
from tests.helpers import write
from tests.io.pixels import ONE_BAND
from tests.scenery import UTM, on_map, write_layer, write_raster


def name(path, relative=1):
    return f'<SourceFilename relativeToVRT="{relative}">{escape(str(path))}</SourceFilename>'


def source(path, more="", relative=1):
    return f"<SimpleSource>{name(path, relative)}{more}</SimpleSource>"


def band(content, kind="Sourced"):
    return (
        f'<VRTRasterBand dataType="Byte" subClass="VRT{kind}RasterBand">{content}</VRTRasterBand>'
    )


def vrt(content, side=64, attributes=""):
    return (
        f'<VRTDataset rasterXSize="{side}" rasterYSize="{side}" {attributes}>{content}</VRTDataset>'
    )


def mosaic(path, side=64, **options):
    return vrt(band(source(path, **options)), side)


def warped(path="a.tif", transformer=""):
    options = (
        f'<SourceDataset relativeToVRT="1">{path}</SourceDataset><Transformer>'
        f"<GenImgProjTransformer>{transformer}</GenImgProjTransformer></Transformer>"
        '<BandList><BandMapping src="1" dst="1"/></BandList>'
    )
    content = f"{band('', 'Warped')}<GDALWarpOptions>{options}</GDALWarpOptions>"
    return vrt(content, attributes='subClass="VRTWarpedDataset"')


def overview_file(path):
    return f'<Metadata domain="OVERVIEWS"><MDI key="OVERVIEW_FILE">{path}</MDI></Metadata>'


REMOTE = "/vsicurl/URL/b.tif"
WMS = (
    '<GDAL_WMS><Service name="TMS"><ServerUrl>URL/${z}/${x}/${y}</ServerUrl></Service><DataWindow>'
    "<UpperLeftX>0</UpperLeftX><UpperLeftY>1</UpperLeftY><LowerRightX>1</LowerRightX>"
    "<LowerRightY>0</LowerRightY><TileLevel>0</TileLevel></DataWindow></GDAL_WMS>"
)
MASK_FLAGS = '<Metadata><MDI key="INTERNAL_MASK_FLAGS_1">2</MDI></Metadata>'


# The first file of each is the one that is opened. a.tif is an ordinary raster.
RASTERS = {
    "url": {"x.vrt": mosaic("URL/b.tif")},
    "vsicurl": {"x.vrt": mosaic(REMOTE)},
    "nested": {"x.vrt": mosaic("y.vrt"), "y.vrt": mosaic(REMOTE)},
    "vrt as tiff": {"x.vrt": mosaic("y.tif"), "y.tif": mosaic(REMOTE)},
    "vrt as jpeg": {"x.vrt": mosaic("y.jpg"), "y.jpg": "\xff\xd8\xff" + mosaic(REMOTE)},
    "wms": {"x.vrt": mosaic("y.xml"), "y.xml": WMS},
    "wms as tiff": {"x.vrt": mosaic("y.tif"), "y.tif": WMS},
    "wms prefix": {"x.vrt": mosaic("WMS:URL/b", relative=0)},
    "tile index": {
        "x.vrt": mosaic("y.gti"),
        "y.gti": "<GDALTileIndexDataset><IndexDataset>URL/b</IndexDataset></GDALTileIndexDataset>",
    },
    "vrt scheme": {"x.vrt": mosaic(f"vrt://{REMOTE}")},
    "page prefix": {"x.vrt": mosaic(f"GTIFF_DIR:1:{REMOTE}", relative=0)},
    "inline": {"x.vrt": mosaic(mosaic(REMOTE), relative=0)},
    "attribute": {"x.vrt": vrt(band(f'<SimpleSource SourceFilename="{REMOTE}"/>'))},
    "letter case": {"x.vrt": mosaic(REMOTE).replace("SourceFilename", "SOURCEFILENAME")},
    "cdata": {"x.vrt": mosaic("@").replace("@", f"<![CDATA[{REMOTE}]]>")},
    "root path": {
        "x.vrt": mosaic(
            "y.vrt", more='<OpenOptions><OOI key="ROOT_PATH">/vsicurl/URL</OOI></OpenOptions>'
        ),
        "y.vrt": mosaic("a.tif"),
    },
    "warped": {"x.vrt": warped(REMOTE)},
    "warped crs": {
        "x.vrt": warped(
            transformer="<ReprojectTransformer><ReprojectionTransformer><SourceSRS>URL/crs"
            "</SourceSRS></ReprojectionTransformer></ReprojectTransformer>"
        )
    },
    "pansharpened": {
        "x.vrt": vrt(
            f"<PansharpeningOptions><PanchroBand>{name(REMOTE)}</PanchroBand>"
            "</PansharpeningOptions>",
            attributes='subClass="VRTPansharpenedDataset"',
        )
    },
    "processed": {
        "x.vrt": vrt(f"<Input>{name(REMOTE)}</Input>", attributes='subClass="VRTProcessedDataset"')
    },
    "mask band": {
        "x.vrt": vrt(f"{band(source('a.tif'))}<MaskBand>{band(source(REMOTE))}</MaskBand>")
    },
    "overview": {"x.vrt": vrt(band(f"{source('a.tif')}<Overview>{name(REMOTE)}</Overview>"))},
    "overview file": {"x.vrt": vrt(overview_file(REMOTE) + band(source("a.tif")))},
    "raw": {"x.vrt": vrt(band(name("secret.txt"), "Raw")), "secret.txt": "secret" * 999},
    "raw with a header": {
        "x.vrt": mosaic("secret.txt"),
        "secret.txt": "secret" * 999,
        "secret.hdr": "ENVI\nsamples = 64\nlines = 64\nbands = 1\ndata type = 1\n",
    },
    "code": {
        "x.vrt": vrt(
            band(
                "<PixelFunctionType>f</PixelFunctionType><PixelFunctionLanguage>Python"
                "</PixelFunctionLanguage><PixelFunctionCode>def f(*_): 0</PixelFunctionCode>",
                "Derived",
            )
        )
    },
    "circle": {"x.vrt": mosaic("y.vrt"), "y.vrt": mosaic("x.vrt")},
    "ovr": {"a.tif": None, "a.tif.ovr": mosaic(REMOTE, 16)},
    "upper-case ovr": {"a.tif": None, "a.tif.OVR": mosaic(REMOTE, 16)},
    "msk": {"a.tif": None, "a.tif.msk": vrt(MASK_FLAGS + band(source(REMOTE)))},
    "aux": {"a.tif": None, "a.aux": "EHFA_HEADER_TAG" + warped(REMOTE)},
    "aux.xml": {
        "a.tif": None,
        "a.tif.aux.xml": f"<PAMDataset>{overview_file(REMOTE)}</PAMDataset>",
    },
    "source's ovr": {"x.vrt": mosaic("a.tif"), "a.tif.ovr": mosaic(REMOTE, 16)},
    "source's aux.xml": {
        "x.vrt": mosaic("a.tif"),
        "a.tif.aux.xml": f"<PAMDataset>{overview_file(REMOTE)}</PAMDataset>",
    },
    "vrt's ovr": {"x.vrt": mosaic("a.tif"), "x.vrt.ovr": mosaic(REMOTE, 16)},
}


def read_all(path):
    scene = Scene(ImageFile(Path(path)))
    scene.read(size=(8, 8))
    return scene.read()


@pytest.mark.parametrize("files", RASTERS.values(), ids=RASTERS)
def test_a_raster_that_reaches_outside_is_refused(url, files):
    for file, content in files.items():
        if content:
            Path(file).write_text(content.replace("URL", url), "latin-1")
    with pytest.raises(kcfs.UsageError) as refusal:
        read_all(first := next(iter(files)))
    assert str(refusal.value).startswith(first)
    assert "cut short" not in str(refusal.value)


def test_a_tiff_cannot_name_its_overviews(url):
    with rasterio.open("a.tif", "r+") as file:
        file.update_tags(ns="OVERVIEWS", OVERVIEW_FILE=f"/vsicurl/{url}/b.tif")
    with pytest.raises(kcfs.UsageError, match="OVERVIEW_FILE"):
        read_all("a.tif")


def test_a_path_cannot_become_a_virtual_one(url):
    write(Path("x.vrt"), mosaic(f"/./vsicurl/{url.replace('://', ':/')}/b.tif"))
    with pytest.raises(kcfs.UsageError, match="not a local file"):
        read_all("x.vrt")


def test_detect_does_the_rest_of_a_folder(url, oracle, cli):
    write(Path("x.vrt"), mosaic(f"/vsicurl/{url}/b.tif"))
    printed = cli("detect", "--weights", "any.pt", "--source", ".", "--scale", 1, status=1)
    assert "x.vrt: its source /vsicurl/" in printed.err
    assert Path("runs/detect/exp/a.gpkg").exists()


def test_ordinary_vrts_are_read_and_list_their_sources(url, tmp_path):
    with rasterio.Env(TIFF_USE_OVR=True), rasterio.open("a.tif", "r+") as file:
        file.build_overviews([2])
    rasterio.shutil.copy("a.tif", "plain.vrt", driver="VRT")
    with rasterio.open("plain.vrt") as file, WarpedVRT(file, add_alpha=True) as warp:
        rasterio.shutil.copy(warp, "warped.vrt", driver="VRT")
    write(tmp_path / "deep/top.vrt", mosaic("../warped.vrt"))
    assert (read_all("deep/top.vrt") == ONE_BAND).all()
    sources = {file.resolve().name for file in Scene(ImageFile(Path("deep/top.vrt"))).sources}
    assert sources == {"warped.vrt", "plain.vrt", "a.tif", "a.tif.ovr"}
    Image.fromarray(ONE_BAND[..., 0]).save("scene_10_00.png")
    assert (read_all(write(Path("picture.vrt"), mosaic("scene_10_00.png"))) == ONE_BAND).all()


def test_a_vrt_that_warps_by_control_points_to_another_crs_is_read(url):
    corners = [(x, y) for x in (0, 64) for y in (0, 64)]
    points = [GroundControlPoint(y, x, *UTM["transform"] @ (x, y)) for x, y in corners]
    write_raster(Path("b.tif"), ONE_BAND, crs=UTM["crs"], gcps=points)
    with rasterio.open("b.tif") as file, WarpedVRT(file, src_crs=UTM["crs"], crs=4326) as warp:
        rasterio.shutil.copy(warp, "x.vrt", driver="VRT")
    option = '<Options><Option key="AREA_OF_INTEREST">14,59,16,61</Option></Options>'  # gdalwarp's
    text = Path("x.vrt").read_text()
    write(Path("x.vrt"), text.replace("</TargetSRS>", f"</TargetSRS>{option}"))
    with rasterio.open("x.vrt") as file:
        assert np.array_equal(read_all("x.vrt")[..., 0], file.read(1))


@pytest.mark.parametrize("content", [None, b"", b"garbage", b"II*\0garbage"])
def test_a_damaged_source_leaves_the_rest_of_a_mosaic(url, content):
    if content is not None:
        Path("b.tif").write_bytes(content)
    place = '<SrcRect xOff="0" yOff="0" xSize="64" ySize="64"/>'
    place += place.replace("Src", "Dst").replace('xOff="0"', 'xOff="{}"')
    halves = source("a.tif", place.format(0)) + source("b.tif", place.format(64))
    write(Path("y.vrt"), vrt(band(halves), 128))
    scene = Scene(ImageFile(write(Path("x.vrt"), mosaic("y.vrt", 128))))
    assert (scene.read((0, 0, 64, 64)) == ONE_BAND).all()
    for use in (scene.read, scene.check_intact):
        with pytest.raises(kcfs.UsageError, match=r"b\.tif"):
            use()


def test_a_crs_that_is_named_by_a_url_is_not_fetched(url):
    path = write_layer(Path("a.geojson"), [on_map((0, 0, 9, 9))])
    write(path, path.read_text().replace("urn:ogc:def:crs:EPSG::32633", url))
    assert VectorLayer(path).crs is None
    write(Path("a.tif.aux.xml"), f"<PAMDataset><SRS>{url}</SRS></PAMDataset>")
    with suppress(kcfs.UsageError):  # GDAL may refuse it, or pass over it
        read_all("a.tif")


def test_a_crs_cannot_name_a_grid_on_a_server(url):
    crs = f"+proj=utm +zone=33 +ellps=intl +nadgrids={url}/grid.tif"
    shutil.copy("a.tif", "b.tif")
    wkt = escape(rasterio.CRS.from_string(crs).to_wkt())
    write(Path("b.tif.aux.xml"), f"<PAMDataset><SRS>{wkt}</SRS></PAMDataset>")
    with pytest.raises(kcfs.UsageError, match="CRS links to a server"):
        read_all("b.tif")
    with pytest.raises(kcfs.UsageError, match="CRS links to a server"):
        VectorLayer(write_layer(Path("a.gpkg"), [on_map((0, 0, 9, 9))], crs=crs))
