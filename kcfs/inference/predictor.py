"""The one way from an image to detections: for training's validation, val, detect and Python."""

from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import chain, groupby, islice, zip_longest
from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING, NamedTuple, TypeVar

import numpy as np

from kcfs.data.preprocessing import Scaling
from kcfs.inference.backends.pytorch import Network, in_lanes
from kcfs.inference.detections import Detections, Sighting
from kcfs.inference.merging import Found, merge, nothing, owned
from kcfs.inference.postprocess import Selection
from kcfs.inference.tiling import Stopwatch, WindowMemory, WindowView, checksum, detect_in
from kcfs.io.pixels import Pixels
from kcfs.io.salvage import SalvagedScene
from kcfs.io.scenes import ImageFile, ImageSource, Scene
from kcfs.structures.windows import Grid, Window
from kcfs.support.errors import InputError
from kcfs.support.prefetch import prefetch
from kcfs.support.progress import progress

if TYPE_CHECKING:
    from kcfs.io.layers.aoi import Area, AreaOfInterest

WINDOW, OVERLAP = 1280, 192  # in the network's pixels
MAX_ENLARGEMENT = 16
_MAX_WINDOW = 2560  # where --imgsz asks for more than WINDOW
_GPU_BATCH_PIXELS = 16 * 640**2
_READERS = 4

T = TypeVar("T")
Result = TypeVar("Result")

# Gives the store for a scene's finished windows, from its file and the others that it is made of.
Memory = Callable[[Path, list[Path]], WindowMemory]


@dataclass(frozen=True)
class _Job:
    image: ImageSource
    scene: Scene
    grid: Grid
    reason: str
    area: "Area | None"
    view: WindowView | None  # if one window holds it all
    memory: WindowMemory | None
    found: Found | None = None


class _Tile(NamedTuple):
    """A window of a scan that has been read."""

    number: int
    view: WindowView
    checksum: int | None  # None if its result is not to be remembered


class Predictor:
    def __init__(self, network: Network, names: Sequence[str], scaling: Scaling) -> None:
        self.network, self.names, self.scaling = network, list(names), scaling
        self._stopwatch, self._images = Stopwatch(), 0

    def stream(
        self,
        images: Iterable[ImageSource],
        selection: Selection,
        batch_size: int | None = None,
        *,
        keep_open: bool = False,
        aoi: "AreaOfInterest | None" = None,
        memory: Memory | None = None,
        salvage: bool = False,
    ) -> Generator[Detections | InputError, None, None]:
        """One result per image, in order. A caller that stops early must close it.

        `keep_open` spares drawing a second decoding. An unreadable file raises its error or, with
        `salvage`, gives it in that place; a raster that can be read in part then gives a result
        whose `unread` lists the rest.
        """

        def prepare(image: ImageSource) -> _Job | InputError:
            job = self._prepare(image, aoi, memory, salvage)
            if lanes and isinstance(job, _Job) and job.view:
                return replace(job, view=None, found=self._detect([job.view], selection)[0])
            return job

        lanes = 0 if batch_size else self.network.lanes
        with closing(_ahead(prepare, images, lanes, _READERS)) as jobs:
            for job, found in self._detect_whole(jobs, selection, batch_size):
                try:
                    if isinstance(job, InputError):
                        raise job
                    found = found or job.found or self._scan(job, selection, batch_size)
                    result = self._result(job, found, keep_open)
                except InputError as error:
                    if not salvage:
                        raise
                    yield error
                else:
                    yield result.first(selection.limit)

    def _detect_whole(
        self, jobs: Iterable[_Job | InputError], selection: Selection, batch_size: int | None
    ) -> Iterator[tuple[_Job | InputError, Found | None]]:
        """Each job, with what is found in its one view if that is still waiting."""
        # Only equal shapes share a batch, so that no result depends on its neighbours.
        for shape, alike in groupby(jobs, _waiting_shape):
            for batch in _batches(alike, (shape and batch_size) or _fitting_batch(shape)):
                views = [job.view for job in batch if isinstance(job, _Job) and job.view]
                yield from zip_longest(batch, self._detect(views, selection))

    def grid(self, scene: Scene) -> Grid:
        """The windows in which the network sees a scene."""
        scaled = self.scaling.scaled(scene.size, scene.gsd)
        return Grid(scene.size, scaled, min(self._side, _MAX_WINDOW), OVERLAP, self.network.stride)

    @property
    def _side(self) -> int:
        return max(WINDOW, int(np.max(self.scaling.imgsz)))

    def describe_speed(self) -> str:
        stages = (
            f"{1000 * spent / max(self._images, 1):,.1f} ms {stage}"
            for stage, spent in self._stopwatch.seconds.items()
        )
        return f"Per image: {', '.join(stages)}."

    def _prepare(
        self, image: ImageSource, aoi: "AreaOfInterest | None", memory: Memory | None, salvage: bool
    ) -> _Job | InputError:
        try:
            scene = SalvagedScene(image) if salvage else Scene(image)
            scene.report_bands()
            if scene.sources and not salvage:  # a read does not always tell of a missing one
                scene.require_whole()
            windows = None
            if memory and isinstance(image, ImageFile):
                windows = memory(image.path, scene.sources)
            factors, reason = self.scaling.choose(scene.size, scene.gsd)
            if factors.max() > MAX_ENLARGEMENT and max(factors * scene.size) > self._side + 1:
                raise InputError(
                    image.path if isinstance(image, ImageFile) else Path("array"),
                    f"it would be enlarged {factors.max():,.0f} times, {reason}. "
                    "Give --scale to run it anyway.",
                )
            grid, area = self.grid(scene), aoi.area(scene, image) if aoi else None
            view = self._view(scene, grid, 0) if len(grid) == 1 else None
            return _Job(image, scene, grid, reason, area, view, windows)
        except InputError as error:
            return error

    def _view(self, scene: Scene, grid: Grid, index: int) -> WindowView:
        with self._stopwatch.timing("pre-process"):
            window = grid.window(index)
            return WindowView(scene, window, grid.view, self.network.stride)

    def _scan(self, job: _Job, selection: Selection, batch_size: int | None) -> Found:
        """Detects window by window, and merges the results."""
        grid = job.grid
        memory = job.memory
        done = dict(memory.finished) if memory else {}
        known = memory.by_checksum if memory else {}
        wanted = [
            index
            for index in range(len(grid))
            if index not in done and (not job.area or job.area.touches(grid.window(index)))
        ]
        reading = Lock()

        def read(index: int) -> _Tile:
            with reading:
                view = self._view(job.scene, grid, index)
                whole = not _touches_unread(job.scene, view.window)
            return _Tile(index, view, checksum(view, grid) if memory and whole else None)

        def detect(tiles: list[_Tile]) -> list[tuple[int | None, Found]]:
            found = {
                tile.number: known[tile.number, tile.checksum]
                for tile in tiles
                if tile.checksum is not None and (tile.number, tile.checksum) in known
            }
            # A window of one colour is nodata, or a collar that was never declared so.
            filled = (tile for tile in tiles if _has_content(tile.view.pixels))
            fresh = [tile for tile in filled if tile.number not in found]
            seen = self._detect([tile.view for tile in fresh], selection)
            for tile, own in zip(fresh, seen, strict=True):
                found[tile.number] = owned(own, grid, tile.number)
            empty = nothing(self.network.oriented)
            return [(tile.checksum, found.get(tile.number, empty)) for tile in tiles]

        batches: Iterator[list[tuple[int | None, Found]]]
        workers: Generator[object, None, None]
        if lanes := 0 if batch_size else self.network.lanes:
            workers = batches = _ahead(lambda index: detect([read(index)]), wanted, lanes)
        else:
            workers = tiles = _ahead(read, wanted, lanes)
            batches = map(detect, _batches(tiles, batch_size or _fitting_batch(grid.view)))
        results = progress(
            chain.from_iterable(batches),
            job.image.path.name if isinstance(job.image, ImageFile) else "Scene",
            total=len(wanted),
            unit=" windows",
        )
        with closing(workers):
            for index, (pixels, found) in zip(wanted, results, strict=True):
                done[index] = found
                if memory and pixels is not None:
                    memory.keep(index, pixels, found)
        return merge(done, grid, selection.iou, selection.across_classes, self.network.oriented)

    def _detect(self, views: list[WindowView], selection: Selection) -> list[Found]:
        return detect_in(views, self.network, selection, self._stopwatch) if views else []

    def _result(self, job: _Job, found: Found, keep_open: bool) -> Detections:
        self._images += 1
        file = job.image if isinstance(job.image, ImageFile) else None
        result = Detections(
            *(found.take(job.area.holds(found.boxes)) if job.area else found),
            names=self.names,
            size=job.scene.size,
            file=file,
            georeference=job.scene.georeference,
            sighting=Sighting(float(job.grid.scale[1]), job.reason, len(job.grid)),
            opened=job.scene if keep_open or not file else None,
        )
        if not (isinstance(job.scene, SalvagedScene) and job.scene.error):
            return result
        unread = job.scene.unread()
        if unread == [(0, 0, *job.scene.size)]:
            raise job.scene.error
        unread = [window for window in unread if not job.area or job.area.touches(window)]
        return replace(result, unread=unread, unread_cause=job.scene.error.cause)


def _ahead(
    work: Callable[[T], Result], items: Iterable[T], lanes: int, readers: int = 1
) -> Generator[Result, None, None]:
    """Works in threads. Close it: the garbage collector can deadlock as it joins them."""
    yield from in_lanes(work, items, lanes) if lanes else prefetch(work, items, readers)


def _touches_unread(scene: Scene, window: Window) -> bool:
    return isinstance(scene, SalvagedScene) and scene.touches_unread(window)


def _waiting_shape(job: _Job | InputError) -> tuple[int, ...] | None:
    return job.view.padded.shape if isinstance(job, _Job) and job.view else None


def _has_content(pixels: Pixels) -> bool:
    return bool((pixels[0] != pixels[0, 0]).any() or (pixels != pixels[0]).any())


def _fitting_batch(shape: Sequence[int] | None) -> int:
    return min(max(_GPU_BATCH_PIXELS // (shape[0] * shape[1]), 1), 16) if shape else 1


def _batches(items: Iterator[T], size: int) -> Iterator[list[T]]:
    while batch := list(islice(items, size)):
        yield batch
