"""Writing what `detect.py` was asked for, for one image or video."""

from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from kcfs.datasets.imagery.images import WRITABLE_SUFFIXES, write_image
from kcfs.datasets.imagery.pixels import Pixels
from kcfs.inference.detections import PREVIEW_SIDE, Detections
from kcfs.inference.options import DetectOptions
from kcfs.inference.video import VideoWriter
from kcfs.inference.writing.heatmaps import Heatmaps
from kcfs.inference.writing.submission import task_rows
from kcfs.inference.writing.writers import csv_rows, write_crops, write_labels
from kcfs.support.progress import log

Summary = dict[str, Any]  # `counts` by class, `rows` for the table, and `task` for a submission


class Outputs:
    """`name` is an input's place in the run folder, and `source` what the table calls it."""

    def __init__(self, folder: Path, options: DetectOptions, heatmaps: Heatmaps | None) -> None:
        self.folder, self.options = folder, options
        # By the folder that their pictures go to.
        self._painters: dict[Path, Callable[[Detections], Pixels]] = {}
        if not options.nosave:
            self._painters[folder] = self._picture
        if heatmaps:
            self._painters[folder / "heatmaps"] = heatmaps.draw

    @property
    def need_pixels(self) -> bool:
        return self.options.save_crop or bool(self._painters)

    def image(self, name: Path, source: str, found: Detections) -> Summary:
        if place := found.georeference:
            from kcfs.inference.map_layers import write_layer  # GDAL is slow to import

            layer = self.folder / name.with_suffix(f".{self.options.geo_format}")
            write_layer(layer, found, place)
            log.info("Wrote the map layer %s", layer)
            if place.height is not None:
                log.info(
                    "%s is placed by its RPCs, with the ground at %g m above the ellipsoid.",
                    source,
                    place.height,
                )
        as_it_is = name.suffix.lower() in WRITABLE_SUFFIXES and max(found.size) <= PREVIEW_SIDE
        for folder, paint in self._painters.items():
            write_image(
                folder / (name if as_it_is and not place else name.with_suffix(".jpg")),
                paint(found),
            )
        task = task_rows(name.stem, found) if self.options.save_dota else []
        return {"counts": found.counts(), "rows": self._objects(name, source, found), "task": task}

    def video(self, name: Path, source: str, frames: Iterable[Detections], fps: float) -> Summary:
        counts, rows = Counter[str](), []
        with ExitStack() as stack:
            writers = {
                paint: stack.enter_context(
                    closing(VideoWriter(folder / name.with_suffix(".mp4"), fps))
                )
                for folder, paint in self._painters.items()
            }
            for position, found in enumerate(frames):
                number = position * self.options.vid_stride + 1
                rows += self._objects(
                    name.with_stem(f"{name.stem}_{number}"), f"{source}#{number}", found
                )
                counts.update(found.counts())
                for paint, writer in writers.items():
                    writer.write(paint(found))
        return {"counts": dict(counts), "rows": rows}

    def _picture(self, found: Detections) -> Pixels:
        options = self.options
        return found.draw(options.line_thickness, not options.hide_labels, not options.hide_conf)

    def _objects(self, name: Path, source: str, found: Detections) -> list[list[str]]:
        options = self.options
        if options.save_txt or options.save_conf:
            write_labels(
                self.folder / "labels" / name.with_suffix(".txt"), found, options.save_conf
            )
        if options.save_crop:
            write_crops(self.folder / "crops", name, found)
        return list(csv_rows(source, found)) if options.save_csv else []
