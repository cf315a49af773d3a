"""Running a model over files, in a run that can be resumed."""

import shutil
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from pathlib import Path

from kcfs.datasets.layout.description import class_names_in
from kcfs.inference.detections import Detections, describe_counts
from kcfs.inference.model import Model, choose_weights
from kcfs.inference.networks.runtimes import is_exported
from kcfs.inference.options import SCORING_CONFIDENCE, DetectOptions
from kcfs.inference.resume import find_unfinished, restored_options, start_run
from kcfs.inference.sources import find_inputs, output_names
from kcfs.inference.video import Video, is_video
from kcfs.inference.writing.heatmaps import Heatmaps
from kcfs.inference.writing.journal import Journal
from kcfs.inference.writing.outputs import Outputs, Summary
from kcfs.inference.writing.submission import write_submission
from kcfs.inference.writing.writers import csv_header, write_names
from kcfs.support import ranks
from kcfs.support.errors import InputError, UsageError, raising
from kcfs.support.progress import log, progress
from kcfs.support.tables import write_csv


@ranks.joined()
def detect(options: DetectOptions) -> list[InputError]:
    """Returns why inputs were skipped."""
    folder = None
    if options.resume:
        folder = find_unfinished(options)
        options = restored_options(options, folder)
    if options.source is None:
        raise UsageError("Give --source: an image, a video, a folder or a glob.")
    inputs = find_inputs(options.source, videos=True)
    names = dict(zip(inputs, output_names(inputs, options.source), strict=True))
    options = replace(options, weights=choose_weights(options.weights))
    job = _Job(options, names)
    folder = folder or ranks.by_leader(lambda: start_run(options, inputs))
    log.info(
        "Detecting with %s on %s, above a score of %.3g",
        options.weights,
        job.model.predictor.network.device,
        job.selection.confidence,
    )
    if (options.save_txt or options.save_conf) and ranks.is_leader():
        write_names(folder / "labels", job.model.names)
    journal = Journal(folder)
    earlier = ranks.by_leader(lambda: [journal.result(path) for path in inputs])
    left = [path for path, summary in zip(inputs, earlier, strict=True) if summary is None]
    fresh = iter(
        ranks.join_shares(
            list(job.run(ranks.own_share(left), Outputs(folder, options, job.heatmaps), journal))
        )
    )
    results = [summary or next(fresh) for summary in earlier]
    summaries = [result for result in results if not isinstance(result, InputError)]
    counts = sum((Counter(summary["counts"]) for summary in summaries), Counter[str]())
    if ranks.is_leader():
        if options.save_csv:
            rows = (row for summary in summaries for row in summary["rows"])
            write_csv(folder / "predictions.csv", [csv_header(job.model.oriented), *rows])
        if options.save_dota:
            rows = (row for summary in summaries for row in summary.get("task", []))
            write_submission(folder, rows, job.model.names, job.model.oriented)
        shutil.rmtree(journal.folder)
    log.info("Found %s.", describe_counts(dict(counts.most_common())))
    log.info(job.model.predictor.describe_speed())
    log.info("Results are in %s", folder)
    return [result for result in results if isinstance(result, InputError)]


class _Job:
    def __init__(self, options: DetectOptions, names: dict[Path, Path]) -> None:
        self.options, self.names, self.aoi = options, names, None
        self.model = Model(options)
        if options.data:
            self.model.rename(class_names_in(options.data), options.data)
        if options.save_dota:  # AP counts faint detections too
            self.model.confidence = SCORING_CONFIDENCE
        self.selection = self.model.selection(options)
        wants_heat = options.heatmap or options.heatmap_layer is not None
        self.heatmaps = self._heatmaps(self.model.path) if wants_heat else None
        if options.aoi:
            from kcfs.inference.predicting.aoi import AreaOfInterest  # GDAL is slow to import

            self.aoi = AreaOfInterest(Path(options.aoi).expanduser())

    def _heatmaps(self, weights: Path) -> Heatmaps:
        if is_exported(weights):
            raise UsageError(
                f"--heatmap needs gradients, which {weights} lacks. Give its checkpoint."
            )
        detector, predictor = self.model.checkpoint.build(weights), self.model.predictor
        return Heatmaps(detector, predictor, self.selection.confidence, self.options.heatmap_layer)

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
                    self.names[path], self._called(path), found
                ), f" ({found.sighting})"
            except InputError as error:
                return error, ""

        options = self.options
        stream = self.model.predictor.stream(
            list(map(self.model.file, paths)),
            self.selection,
            options.batch_size,
            keep_open=outputs.need_pixels,
            aoi=self.aoi,
            memory=journal.windows,
        )
        return map(write, zip(paths, stream, strict=True))

    def _videos(
        self, paths: list[Path], outputs: Outputs, _journal: Journal
    ) -> Iterator[tuple[Summary | InputError, str]]:
        for path in paths:
            try:
                if self.aoi:
                    raise self.aoi.unplaceable(path)
                video = Video(path, self.options.vid_stride)
                stream = self.model.predictor.stream(video, self.selection, self.options.batch_size)
                frames = progress(raising(stream), path.name, total=video.length, unit=" frames")
                summary = outputs.video(self.names[path], self._called(path), frames, video.fps)
                video.require_whole()
            except InputError as error:
                yield error, ""
            else:
                yield summary, " (summed over its frames)"

    def _called(self, path: Path) -> str:
        return self.names[path].with_name(path.name).as_posix()
