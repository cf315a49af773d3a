from kcfs.cli.parser import parse_options
from kcfs.inference.options import DetectOptions


def test_yolov5s_short_spellings():
    options = parse_options(
        DetectOptions, ["--img", "320", "640", "--conf", "0.4", "--iou=0.3"], "kcfs", "detect"
    )
    assert (options.imgsz, options.conf_thres, options.iou_thres) == ([320, 640], 0.4, 0.3)
