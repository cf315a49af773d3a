"""The one way from an image to detections: for training's validation, val, detect and Python."""

import time
from collections import defaultdict
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from itertools import groupby, islice, zip_longest
from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING, Any, TypeVar, cast

import numpy as np

from kcfs.inference.backends.base import Backend
from kcfs.inference.detections import Detections
from kcfs.inference.journal import WindowLog
from kcfs.inference.merging import merge_tiles, owned
from kcfs.inference.postprocess import NMSConfig, postprocess
from kcfs.inference.tiling import Tile, TilingInfo, plan_tiles
from kcfs.io.preprocessing import Scaling
from kcfs.io.salvage import SalvagedScene
from kcfs.io.scenes import ImageSource, Scene
from kcfs.structures.boxes import centred_in
from kcfs.structures.instances import Instances
from kcfs.structures.windows import Grid, Window
from kcfs.support.errors import InputError
from kcfs.support.prefetch import prefetch
from kcfs.support.progress import log, progress

if TYPE_CHECKING:
    from shapely import Geometry

    from kcfs.io.layers.aoi import AreaOfInterest

_GPU_BATCH_PIXELS = 16 * 640**2
_READERS = 4

Item = TypeVar("Item")
Loaded = TypeVar("Loaded")

# Gives the store for a scene's finished windows, from its file and the others that it is made of.
Memory = Callable[[Path, list[Path]], WindowLog]


@dataclass(frozen=True)
class _Job:
    """An image that has been opened."""

    scene: Scene
    grid: Grid
    tiling: TilingInfo
    area: "Geometry | None"  # to which --aoi limits it
    memory: WindowLog | None


class Predictor:
    """Scales and tiles images, runs a backend on the tiles, and merges what it finds."""

    def __init__(self, backend: Backend, names: Sequence[str], scaling: Scaling) -> None:
        self.backend = backend
        self.names = list(names)
        self.scaling = scaling
        self._seconds: dict[str, float] = defaultdict(float)  # so far, by stage
        self._images = 0

    def predict(
        self, images: Iterable[ImageSource], nms: NMSConfig, batch_size: int | None = None
    ) -> Generator[Detections, None, None]:
        """One result per image, in order. A caller that stops early must close it."""
        return cast(Generator[Detections, None, None], self.stream(images, nms, batch_size))

    def stream(
        self,
        images: Iterable[ImageSource],
        nms: NMSConfig,
        batch_size: int | None = None,
        *,
        keep_open: bool = False,
        aoi: "AreaOfInterest | None" = None,
        memory: Memory | None = None,
        salvage: bool = False,
    ) -> Generator[Detections | InputError, None, None]:
        """Like `predict`, with what a long job needs.

        `keep_open` spares drawing a second decoding. With `salvage`, an unreadable file gives its
        error in its place, and a raster that can be read in part lists the rest in `unread`.
        """

        def load(image: ImageSource) -> tuple[_Job | InputError, Tile | None]:
            try:
                job = self._open(image, aoi, memory, salvage)
                return job, self._read_tile(job, 0) if len(job.grid) == 1 else None
            except InputError as error:
                return error, None

        with closing(self._run(load, images, nms, batch_size, _READERS)) as results:
            for job, found in results:
                try:
                    if isinstance(job, InputError):
                        raise job
                    found = self._scan(job, nms, batch_size) if found is None else found
                    result = self._result(job, found, keep_open)
                except InputError as error:
                    if not salvage:
                        raise
                    yield error
                else:
                    yield result.first(nms.max_detections)

    def describe_speed(self) -> str:
        """The mean time of each stage so far, as a sentence."""
        stages = (
            f"{1000 * spent / max(self._images, 1):,.1f} ms {stage}"
            for stage, spent in self._seconds.items()
        )
        return f"Per image: {', '.join(stages)}."

    def _open(
        self, image: ImageSource, aoi: "AreaOfInterest | None", memory: Memory | None, salvage: bool
    ) -> _Job:
        scene = SalvagedScene(image) if salvage else Scene(image)
        scene.report_bands()
        if scene.sources and not salvage:  # a read does not always tell of a missing one
            scene.require_whole()
        windows = memory(scene.file.path, scene.sources) if memory and scene.file else None
        grid, tiling = plan_tiles(scene, self.scaling, self.backend.stride)
        area = aoi.on(scene) if aoi else None
        if area is not None and area.is_empty and scene.file:
            log.warning("%s lies wholly outside --aoi.", scene.file.path)
        return _Job(scene, grid, tiling, area, windows)

    def _scan(self, job: _Job, nms: NMSConfig, batch_size: int | None) -> Instances:
        """Detects tile by tile, and merges the results."""
        scene = job.scene
        grid = job.grid
        memory = job.memory
        done = dict(memory.finished) if memory else {}
        known = memory.by_checksum if memory else {}
        left = [n for n in range(len(grid)) if n not in done and _touches(job, grid.window(n))]
        empty = Instances.empty(self.backend.oriented)
        reading = Lock()

        def load(index: int) -> tuple[int | None, Tile | None]:
            with reading:
                tile = self._read_tile(job, index)
                damaged = isinstance(scene, SalvagedScene) and scene.touches_unread(tile.window)
            checksum = tile.checksum(grid) if memory and not damaged else None
            return checksum, None if (index, checksum) in known or tile.is_blank else tile

        with closing(self._run(load, left, nms, batch_size, 1)) as results:
            title = scene.file.path.name if scene.file else "Scene"
            shown = progress(results, title, total=len(left), unit=" windows")
            for index, (checksum, found) in zip(left, shown, strict=True):
                own = empty if found is None else owned(found, grid, index)
                done[index] = known.get((index, checksum), own)
                if memory and checksum is not None:
                    memory.keep(index, checksum, done[index])
        return merge_tiles(done, grid, nms, self.backend.oriented)

    def _run(
        self,
        load: Callable[[Item], tuple[Loaded, Tile | None]],
        items: Iterable[Item],
        nms: NMSConfig,
        batch_size: int | None,
        readers: int,
    ) -> Generator[tuple[Loaded, Instances | None], None, None]:
        """Loads each item, and detects in its tile if it has one: in streams, or in batches."""

        def detect(batch: list[tuple[Loaded, Tile | None]]) -> list[tuple[Loaded, Any]]:
            tiles = [tile for _, tile in batch if tile]
            found = self._detect(tiles, nms) if tiles else []
            return list(zip_longest((loaded for loaded, _ in batch), found))

        if self.backend.streams and not batch_size:
            yield from self.backend.map(lambda item: detect([load(item)])[0], items)
            return
        with closing(prefetch(load, items, readers)) as loaded:
            # Only equal shapes share a batch, so that no result depends on its neighbours.
            for shape, alike in groupby(loaded, lambda one: one[1] and one[1].padded.shape):
                size = (batch_size or _fitting_batch(shape[0] * shape[1])) if shape else 1
                while batch := list(islice(alike, size)):
                    yield from detect(batch)

    def _read_tile(self, job: _Job, index: int) -> Tile:
        with self._timing("pre-process"):
            return Tile(job.scene, job.grid, index, self.backend.stride)

    def _detect(self, tiles: list[Tile], nms: NMSConfig) -> list[Instances]:
        with self._timing("inference"):
            pixels = np.stack([tile.padded for tile in tiles])
            candidates = self.backend.predict(pixels, nms.confidence)
        with self._timing("NMS"):
            pairs = zip(tiles, candidates, strict=True)
            return [tile.to_scene(postprocess(own, nms)) for tile, own in pairs]

    def _result(self, job: _Job, found: Instances, keep_open: bool) -> Detections:
        self._images += 1
        scene = job.scene
        result = Detections(
            found if job.area is None else found[centred_in(found.boxes, job.area)],
            self.names,
            scene.size,
            scene.file,
            scene.georeference,
            job.tiling,
            opened=scene if keep_open or not scene.file else None,
        )
        if not (isinstance(scene, SalvagedScene) and scene.error):
            return result
        if scene.unread() == [(0, 0, *scene.size)]:
            raise scene.error
        unread = [window for window in scene.unread() if _touches(job, window)]
        return replace(result, unread=unread, unread_cause=scene.error.cause)

    @contextmanager
    def _timing(self, stage: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self._seconds[stage] += time.perf_counter() - start


def _touches(job: _Job, window: Window) -> bool:
    if job.area is None:
        return True
    import shapely  # slow to import, and only --aoi needs it

    shapely.prepare(job.area)
    return bool(job.area.intersects(shapely.box(*window)))


def _fitting_batch(pixels_per_tile: int) -> int:
    return min(max(_GPU_BATCH_PIXELS // pixels_per_tile, 1), 16)
