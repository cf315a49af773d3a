"""Writing what `detect.py` was asked for, for one image or video."""

import math
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from kcfs.inference.detections import PREVIEW_SIDE, Detections
from kcfs.inference.options import DetectOptions
from kcfs.inference.writers.files import (
    crop_paths,
    csv_rows,
    write_crops,
    write_labels,
    write_picture,
)
from kcfs.inference.writers.submission import task_rows
from kcfs.io.images import WRITABLE_SUFFIXES
from kcfs.io.pixels import Pixels
from kcfs.io.video import video_writer
from kcfs.structures.boxes import areas
from kcfs.support.progress import log
from kcfs.support.run_files import RunFiles

# `counts` by class, `rows` for the table, and `task` for a submission. An input that was read only
# in part also has `damage`, a sentence, and a raster its `unread` windows.
Summary = dict[str, Any]

_NAMED_WINDOWS = 3


class Outputs:
    """`name` is an input's place in the run folder, and `source` what the table calls it."""

    def __init__(
        self, folder: Path, options: DetectOptions, heatmap: Callable[[Detections], Pixels] | None
    ) -> None:
        self.folder = folder
        self.options = options
        self._files = RunFiles(folder, "detect")
        # By the folder that their pictures go to.
        self._painters: dict[Path, Callable[[Detections], Pixels]] = {}
        if not options.nosave:
            self._painters[folder] = self._picture
        if heatmap:
            self._painters[folder / "heatmaps"] = heatmap

    @property
    def need_pixels(self) -> bool:
        return self.options.save_crop or bool(self._painters)

    def image(self, name: Path, source: str, found: Detections) -> Summary:
        if place := found.georeference:
            from kcfs.io.layers.writing import (  # GDAL is slow to import
                write_layer,
                write_unread,
            )

            layer_name = name.with_suffix(f".{self.options.geo_format}")
            layer = self._noted(self.folder / layer_name, source)
            write_layer(layer, found.instances, found.names, place)
            if found.unread:
                gaps = self._noted(self.folder / "unread" / layer_name, source)
                write_unread(gaps, found.unread, place)
            log.info("Wrote the map layer %s", layer)
            if place.height is not None:
                log.info(
                    "%s is placed by its RPCs, with the ground at %g m above the ellipsoid.",
                    source,
                    place.height,
                )
        as_it_is = name.suffix.lower() in WRITABLE_SUFFIXES and max(found.size) <= PREVIEW_SIDE
        for folder, paint in self._painters.items():
            path = folder / (name if as_it_is and not place else name.with_suffix(".jpg"))
            write_picture(self._noted(path, source), paint(found))
        self._objects(name, source, found)
        summary = {
            "counts": found.counts(),
            "rows": list(csv_rows(source, found)) if self.options.save_csv else [],
            "task": task_rows(name.stem, found) if self.options.save_dota else [],
        }
        if found.unread:
            return summary | {"unread": found.unread, "damage": _describe_unread(found)}
        return summary

    def video(self, name: Path, source: str, frames: Iterable[Detections], fps: float) -> Summary:
        counts = Counter[str]()
        rows: list[list[str]] = []
        with ExitStack() as stack:
            writers = {
                paint: stack.enter_context(
                    video_writer(self._noted(folder / name.with_suffix(".mp4"), source), fps)
                )
                for folder, paint in self._painters.items()
            }
            for position, found in enumerate(frames):
                number = position * self.options.vid_stride + 1
                self._objects(name.with_stem(f"{name.stem}_{number}"), source, found)
                if self.options.save_csv:
                    rows += csv_rows(f"{source}#{number}", found)
                counts.update(found.counts())
                for paint, write in writers.items():
                    write(paint(found))
        return {"counts": dict(counts), "rows": rows}

    def _noted(self, path: Path, source: str) -> Path:
        self._files.note([path], source)
        return path

    def _picture(self, found: Detections) -> Pixels:
        options = self.options
        return found.draw(options.line_thickness, not options.hide_labels, not options.hide_conf)

    def _objects(self, name: Path, source: str, found: Detections) -> None:
        options = self.options
        if (options.save_txt or options.save_conf) and len(found):
            path = self._noted(self.folder / "labels" / name.with_suffix(".txt"), source)
            write_labels(path, found, options.save_conf)
        if options.save_crop:
            paths = crop_paths(self.folder / "crops", name, found)
            self._files.note(paths, source)
            write_crops(paths, found)


def _describe_unread(found: Detections) -> str:
    share = areas(np.array(found.unread, float)).sum() / math.prod(found.size)
    places = "; ".join(
        f"x {left} to {right}, y {top} to {bottom}"
        for left, top, right, bottom in found.unread[:_NAMED_WINDOWS]
    )
    more = "; …" if len(found.unread) > _NAMED_WINDOWS else ""
    return (
        f"{100 * share:.3g}% of it is unread ({places}{more}), as unread.csv lists: "
        f"{found.unread_cause}"
    )
