"""The `kcfs anchors` command."""

from kcfs.data.fit_preprocessing import box_sizes, scaling_for
from kcfs.data.load import load_checked_dataset
from kcfs.detectors.build import build_detector, read_graph
from kcfs.detectors.yolo.anchors import ANCHOR_METHODS, best_possible_recall, mean_iou
from kcfs.detectors.yolo.detector import YoloDetector
from kcfs.support.errors import UsageError
from kcfs.support.files import write_text
from kcfs.support.options import (
    DataOptions,
    FolderOptions,
    ImageSize,
    imgsz_option,
    option,
    options_class,
)
from kcfs.support.progress import log
from kcfs.support.run_files import start_run_folder
from kcfs.support.tables import format_table
from kcfs.visuals.labels import plot_anchors


@options_class
class AnchorOptions(FolderOptions, DataOptions):
    """The options of `kcfs anchors`."""

    cfg: str = option("kcfs.yaml", "the model YAML, which says how many anchors to fit")
    imgsz: ImageSize | None = imgsz_option(
        "long side that images will be scaled to (default: as training would)"
    )
    anchor_t: float = option(
        4.0, "a label matches the anchors within this factor of its sides", ge=1.1
    )
    seed: int = option(0, "of the clustering", ge=0, le=2**32 - 1)
    project: str = option("runs/anchors", "where run folders go")


OPTIONS = AnchorOptions


def run(options: AnchorOptions, _started: float) -> int:
    """Fits anchors by each method, compares them, and writes those of K-means++."""
    detector = build_detector(*read_graph(options.cfg))
    if not isinstance(detector, YoloDetector):
        raise UsageError(f"--cfg {options.cfg}: it has no anchors to fit.")
    samples = load_checked_dataset(options).require_split("train")
    sizes = box_sizes(samples, scaling_for(samples, options.imgsz, options))
    fits = {
        name: detector.fit_anchors(method, sizes, options.seed, options.anchor_t)
        for method, name in ANCHOR_METHODS.items()
    }
    methods = {name: anchors for name, anchors in fits.items() if len(anchors)}
    rows = []
    legends = {}
    for name, anchors in methods.items():
        iou = mean_iou(sizes, anchors)
        recall = best_possible_recall(sizes, anchors, options.anchor_t)
        rows.append((name, len(anchors), iou, recall))
        legends[f"{name}: mean IoU {iou:.3f}, recall {recall:.3f}"] = anchors
    log.info("%d training boxes, at the size that the network sees", len(sizes))
    log.info(format_table([("Method", "Anchors", "Mean IoU", "Best possible recall"), *rows]))
    by_level = methods["K-means++"].round().astype(int).reshape(len(detector.head.strides), -1)
    text = "anchors:\n" + "".join(f"  - {level}\n" for level in by_level.tolist())
    folder = start_run_folder(options, "anchors")
    write_text(folder / "anchors.yaml", text)
    plot_anchors(folder / "anchors.png", sizes, legends)
    log.info("\n%s\nResults are in %s", text, folder)
    return 0
