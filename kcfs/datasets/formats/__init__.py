"""One reader per label format."""

from kcfs.datasets.formats.base import FileFormat
from kcfs.datasets.formats.dota import DOTA
from kcfs.datasets.formats.hrsc import HRSC
from kcfs.datasets.formats.nwpu import NWPU
from kcfs.datasets.formats.ucas import UCAS
from kcfs.datasets.formats.voc import VOC
from kcfs.datasets.formats.yolo import YOLO

# The formats with one file per image. A file belongs to the first that it fits.
FILE_FORMATS: dict[str, FileFormat] = {
    "hrsc": HRSC,
    "voc": VOC,
    "nwpu": NWPU,
    "dota": DOTA,
    "ucas": UCAS,
    "yolo": YOLO,
}
FORMAT_NAMES = (*FILE_FORMATS, "coco", "gis")
