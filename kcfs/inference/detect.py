"""Running a model over files, in a run that can be resumed."""

import shutil
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from itertools import groupby
from pathlib import Path

from kcfs.data.discovery.config import class_names_in
from kcfs.inference.backends.exported import is_exported
from kcfs.inference.detections import Detections, describe_counts
from kcfs.inference.journal import Journal
from kcfs.inference.model import Model, choose_weights
from kcfs.inference.options import SCORING_CONFIDENCE, DetectOptions
from kcfs.inference.resume import find_unfinished, restored_options, start_run
from kcfs.inference.writers.class_names import NAMES_FILE
from kcfs.inference.writers.files import csv_header, write_names
from kcfs.inference.writers.outputs import Outputs, Summary
from kcfs.inference.writers.submission import write_submission
from kcfs.io.pixels import Pixels
from kcfs.io.sources import find_inputs, output_names
from kcfs.io.video import Video, is_video
from kcfs.support import distributed
from kcfs.support.errors import InputError, UsageError
from kcfs.support.progress import log, progress
from kcfs.support.run_files import RunFiles
from kcfs.support.tables import as_text_cell, write_csv


class PartlyRead(InputError):
    """An input whose outputs are written, but lack what could not be read."""


@distributed.joined()
def detect(options: DetectOptions) -> list[InputError]:
    """Returns why inputs were skipped, or read only in part."""
    with ExitStack() as locks:
        resumed = None
        if options.resume:
            resumed = distributed.on_main_process(lambda: find_unfinished(options, locks))
            options = restored_options(options, resumed)
        if options.source is None:
            raise UsageError("Give --source: an image, a video, a folder or a glob.")
        inputs = find_inputs(options.source, videos=True)
        names = dict(zip(inputs, output_names(inputs, options.source), strict=True))
        options = replace(options, weights=choose_weights(options.weights))
        job = _Job(options, names)
        folder = resumed or distributed.on_main_process(lambda: start_run(options, inputs, locks))
        return _run(job, folder)


def _run(job: "_Job", folder: Path) -> list[InputError]:
    options = job.options
    log.info(
        "Detecting with %s on %s, above a score of %.3g",
        options.weights,
        job.model.predictor.backend.device,
        job.nms.confidence,
    )
    journal = Journal(folder)
    earlier = distributed.on_main_process(lambda: _begin(job, folder, journal))
    left = [path for path in job.names if path not in earlier]
    own = job.run(distributed.shard(left), Outputs(folder, options, job.heatmap), journal)
    results = earlier | dict(zip(left, distributed.gather_shards(list(own)), strict=True))
    summaries: dict[Path, Summary] = {}
    errors: list[InputError] = []
    for path in job.names:
        if isinstance(result := results[path], InputError):
            errors.append(result)
            continue
        summaries[path] = result
        if "damage" in result:
            errors.append(PartlyRead(path, result["damage"]))
    unfinished = any(isinstance(one, PartlyRead) or journal.was_begun(one.path) for one in errors)
    distributed.on_main_process(lambda: _write_tables(job, folder, summaries))
    if distributed.is_main_process() and not unfinished:
        shutil.rmtree(journal.folder)
    counts = sum((Counter(summary["counts"]) for summary in summaries.values()), Counter[str]())
    log.info("Found %s.", describe_counts(dict(counts.most_common())))
    log.info(job.model.predictor.describe_speed())
    log.info("Results are in %s", folder)
    if unfinished:
        log.info('Once the damaged files are mended, --resume "%s" does the rest.', folder)
    return (
        errors if distributed.is_main_process() else []
    )  # torchrun kills all ranks once one has failed


def _begin(job: "_Job", folder: Path, journal: Journal) -> dict[Path, Summary]:
    """Returns what is finished, and removes what an earlier attempt wrote for the rest."""
    finished = {
        path: one
        for path in job.names
        if (one := journal.result(job.model.preprocessing.file(path)))
    }
    files = RunFiles(folder, "detect")
    files.clear_sources(set(map(job.called, finished)))
    if job.options.save_txt or job.options.save_conf:
        files.note([folder / "labels" / NAMES_FILE])
        write_names(folder / "labels", job.model.names)
    return finished


def _write_tables(job: "_Job", folder: Path, summaries: dict[Path, Summary]) -> None:
    if job.options.save_csv:
        rows = (row for summary in summaries.values() for row in summary["rows"])
        write_csv(folder / "predictions.csv", [csv_header(job.model.oriented), *rows])
    if job.options.save_dota:
        rows = (row for summary in summaries.values() for row in summary.get("task", []))
        write_submission(folder, rows, job.model.names, job.model.oriented)
    if unread := [
        [as_text_cell(job.called(path)), *window]
        for path, summary in summaries.items()
        for window in summary.get("unread", ())
    ]:
        # It is for no input that can be finished, so the next attempt removes it.
        RunFiles(folder, "detect").note([table := folder / "unread.csv"], source=table.name)
        write_csv(table, [["image", "x1", "y1", "x2", "y2"], *unread])


class _Job:
    def __init__(self, options: DetectOptions, names: dict[Path, Path]) -> None:
        self.options = options
        self.names = names
        self.aoi = None
        self.model = Model(options)
        if options.data:
            self.model.rename(class_names_in(options.data), options.data)
        if options.save_dota:  # AP counts faint detections too
            self.model.confidence = SCORING_CONFIDENCE
        self.nms = self.model.nms_config(options)
        wants_heat = options.heatmap or options.heatmap_layer is not None
        self.heatmap = self._heatmap_painter(self.model.path) if wants_heat else None
        if options.aoi:
            from kcfs.io.layers.aoi import AreaOfInterest

            self.aoi = AreaOfInterest(Path(options.aoi).expanduser())

    def _heatmap_painter(self, weights: Path) -> Callable[[Detections], Pixels]:
        if is_exported(weights):
            raise UsageError(
                f"--heatmap needs gradients, which {weights} lacks. Give its checkpoint."
            )
        from kcfs.inference.writers.heatmaps import Heatmaps  # which needs torch

        return Heatmaps(self.model, self.nms.confidence, self.options.heatmap_layer).draw

    def run(
        self, paths: Sequence[Path], outputs: Outputs, journal: Journal
    ) -> Iterator[Summary | InputError]:
        results = (
            result
            for videos, alike in groupby(paths, is_video)
            for result in (self._videos if videos else self._images)(list(alike), outputs, journal)
        )
        for number, (path, (result, how)) in enumerate(zip(paths, results, strict=True), start=1):
            if not isinstance(result, InputError):
                if "damage" not in result:
                    journal.finish(path, result)
                log.info(
                    "%d/%d %s: %s%s",
                    number,
                    len(paths),
                    path,
                    describe_counts(result["counts"]),
                    how,
                )
            yield result

    def _images(
        self, paths: list[Path], outputs: Outputs, journal: Journal
    ) -> Iterator[tuple[Summary | InputError, str]]:
        def write(pair: tuple[Path, Detections | InputError]) -> tuple[Summary | InputError, str]:
            path, found = pair
            if isinstance(found, InputError):
                return found, ""
            try:
                return outputs.image(
                    self.names[path], self.called(path), found
                ), f" ({found.tiling})"
            except InputError as error:
                return error, ""

        options = self.options
        stream = self.model.predictor.stream(
            list(map(self.model.preprocessing.file, paths)),
            self.nms,
            options.batch_size,
            keep_open=outputs.need_pixels,
            aoi=self.aoi,
            memory=journal.begin,
            salvage=True,
        )
        with closing(stream):
            yield from map(write, zip(paths, stream, strict=True))

    def _videos(
        self, paths: list[Path], outputs: Outputs, journal: Journal
    ) -> Iterator[tuple[Summary | InputError, str]]:
        for path in paths:
            try:
                if self.aoi:
                    raise InputError(path, "a video is on no map, so --aoi cannot be placed on it.")
                journal.begin(path)
                video = Video(path, self.options.vid_stride)
                pixels = map(self.model.preprocessing.array, video)
                stream = self.model.predictor.predict(pixels, self.nms, self.options.batch_size)
                frames = progress(stream, path.name, total=video.length, unit=" frames")
                with closing(stream):
                    summary = outputs.video(self.names[path], self.called(path), frames, video.fps)
                if damage := video.damage():
                    summary["damage"] = damage
            except InputError as error:
                yield error, ""
            else:
                yield summary, " (summed over its frames)"

    def called(self, path: Path) -> str:
        return self.names[path].with_name(path.name).as_posix()
