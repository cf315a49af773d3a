"""One reader per label format."""

from kcfs.data.formats.dota import DOTA
from kcfs.data.formats.hrsc import HRSC
from kcfs.data.formats.nwpu import NWPU
from kcfs.data.formats.ucas import UCAS
from kcfs.data.formats.voc import VOC
from kcfs.data.formats.yolo import YOLO

# The formats with one file per image. A file belongs to the first that it fits.
FILE_FORMATS = {"hrsc": HRSC, "voc": VOC, "nwpu": NWPU, "dota": DOTA, "ucas": UCAS, "yolo": YOLO}
FORMAT_NAMES = (*FILE_FORMATS, "coco", "gis")
