"""Scoring a run's model on its val split, as `val.py` would."""

import math
import time
from collections.abc import Iterable
from dataclasses import dataclass, replace

from kcfs.data.sample import Sample, has_objects
from kcfs.data.splits.history import SplitHistory
from kcfs.detectors.base import Detector
from kcfs.evaluation.alignment import comparable
from kcfs.evaluation.caveats import ScoreContext, data_context
from kcfs.evaluation.labelled_area import whole_rasters
from kcfs.evaluation.scores import Evaluation
from kcfs.evaluation.validate import predict_samples
from kcfs.inference.backends.pytorch import TorchBackend
from kcfs.inference.detections import Detections
from kcfs.inference.options import SCORING_CONFIDENCE
from kcfs.inference.postprocess import NMSConfig
from kcfs.inference.predictor import Predictor
from kcfs.training.setup import TrainSetup
from kcfs.training.step import TrainStep

_CANDIDATES_PER_OBJECT = 40
_FEWEST_CANDIDATES = 3000
_TIMED_EVERY = 8  # images
_MAX_WHOLE_PIXELS = 20_000_000  # scoring more ground would overrun a budget; val.py does it


@dataclass(frozen=True)
class Validator:
    """Evaluates detectors on the device, and in the precision, that training has come to use."""

    setup: TrainSetup
    step: TrainStep

    def evaluate(self, detector: Detector, exact: bool) -> Evaluation:
        """Scores a detector on the val split.

        A young model gives most anchors a faint score, so NMS candidates are limited unless
        `exact`.
        """
        samples = self.setup.dataset.splits["val"]
        objects = max(len(sample.instances) for sample in samples)
        limit = None if exact else max(_CANDIDATES_PER_OBJECT * objects, _FEWEST_CANDIDATES)
        return Evaluation(
            _predict(self._predictor(detector), samples, limit), self.setup.dataset.names
        )

    def estimate_seconds(self, detector: Detector) -> float | None:
        """How long `evaluate` takes, from a share of val. None if val has too few images."""
        samples = self.setup.dataset.splits["val"]
        if len(samples) < 2 * _TIMED_EVERY:
            return None
        timed = samples[::_TIMED_EVERY]
        predictor = self._predictor(detector)  # which costs the same for any number of images
        began = time.monotonic()
        Evaluation(_predict(predictor, timed, None), self.setup.dataset.names)
        return (time.monotonic() - began) * len(samples) / len(timed)

    def context(self, detector: Detector, evaluation: Evaluation) -> ScoreContext:
        """The caveats to the final scores: leaks, labelled areas, and whole-raster scores."""
        dataset = self.setup.dataset
        history = SplitHistory.from_content(self.setup.checkpoint.history)
        context = data_context(evaluation, dataset, history, "val")
        whole = whole_rasters(dataset.splits["val"], dataset, history)
        scaling = self.setup.checkpoint.preprocessing.scaling
        pixels = sum(math.prod(scaling.scaled(sample.size, sample.gsd)) for sample in whole)
        if not has_objects(whole) or pixels > _MAX_WHOLE_PIXELS:
            return context
        pairs = _predict(self._predictor(detector), whole, None)
        scores = Evaluation(pairs, dataset.names, confidence=evaluation.confidence).scores
        return replace(context, whole_raster=scores)

    def _predictor(self, detector: Detector) -> Predictor:
        noamp = self.setup.options.noamp or self.step.amp.overflowed
        backend = TorchBackend(detector, self.step.device, noamp)
        scaling = self.setup.checkpoint.preprocessing.scaling
        return Predictor(backend, self.setup.dataset.names, scaling)


def _predict(
    predictor: Predictor, samples: list[Sample], max_candidates: int | None
) -> Iterable[tuple[Sample, Detections]]:
    iou = predictor.default_iou(scoring=True)
    nms = NMSConfig(confidence=SCORING_CONFIDENCE, iou=iou, max_candidates=max_candidates)
    return comparable(samples, predict_samples(predictor, samples, nms))
