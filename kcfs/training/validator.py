"""Validating a run's model, and keeping its best and latest states."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from kcfs.checkpoint.metadata import Checkpoint, load_checkpoint
from kcfs.data.sample import Sample, has_objects
from kcfs.detectors.base import Detector
from kcfs.evaluation.context import Context, data_context
from kcfs.evaluation.labelled_area import whole_rasters
from kcfs.evaluation.scores import Evaluation, Scores
from kcfs.evaluation.validate import predict_samples
from kcfs.inference.backends.pytorch import TorchNetwork
from kcfs.inference.options import SCORING_CONFIDENCE
from kcfs.inference.postprocess import Selection, usual_iou
from kcfs.inference.predictor import Predictor
from kcfs.support import distributed
from kcfs.training.setup import Start
from kcfs.training.step import Learner

_CANDIDATES_PER_OBJECT, _FEWEST_CANDIDATES = 40, 3000
_MAX_WHOLE_PIXELS = 20_000_000  # scoring more ground would overrun a budget; val.py does it


@dataclass
class Standing:
    best_fitness: float = -1.0
    best_epoch: int = 0
    confidence: float | None = None  # of the latest validation


class Keeper:
    def __init__(self, start: Start, learner: Learner) -> None:
        self.start, self.learner, self.model = start, learner, learner.average
        self.best_path = start.folder / "weights" / "best.pt"
        self.last_path = start.folder / "weights" / "last.pt"
        saved = start.checkpoint.training
        self.standing = Standing(**saved["standing"]) if saved else Standing()
        self._unsaved_best: Checkpoint | None = None
        self._best_evaluation: Evaluation | None = None

    def validate(self, epoch: int, final: bool) -> Scores:
        """A young model gives most anchors a faint score, so only the final pass takes them all."""
        objects = max(len(sample.boxes) for sample in self.start.dataset.splits["val"])
        most = None if final else max(_CANDIDATES_PER_OBJECT * objects, _FEWEST_CANDIDATES)
        evaluation, standing = self._evaluate(self.model, most), self.standing
        standing.confidence = evaluation.confidence
        if (fitness := evaluation.scores.fitness) >= standing.best_fitness:
            standing.best_fitness, standing.best_epoch = fitness, epoch
            self._unsaved_best = self._checkpoint()
            self._best_evaluation = evaluation if final else None
        return evaluation.scores

    def final_report(self) -> tuple[Evaluation, Context]:
        """The best model's scores on val, and what has to be said beside them."""
        dataset, history = self.start.dataset, self.start.checkpoint.history()
        best = distributed.by_leader(lambda: load_checkpoint(self.best_path)).build(self.best_path)
        evaluation = self._best_evaluation or self._evaluate(best)
        context = data_context(evaluation, dataset, history, "val")
        whole = whole_rasters(dataset.splits["val"], dataset, history)
        scaling = self.start.checkpoint.scaling_rule
        pixels = sum(math.prod(scaling.scaled(one.size, one.gsd)) for one in whole)
        if has_objects(whole) and pixels <= _MAX_WHOLE_PIXELS:
            scores = self._evaluate(best, None, whole, evaluation.confidence).scores
            context = replace(context, whole_raster=scores)
        return evaluation, context

    def save(self, training: dict[str, Any] | None) -> None:
        """Writes `last.pt`. `training` is what resuming needs, or None at the end."""
        if self._unsaved_best:  # first, as last.pt will say that it exists
            self._unsaved_best.save(self.best_path)
            self._unsaved_best = None
        state = training and training | {"standing": asdict(self.standing)}
        replace(self._checkpoint(), training=state).save(self.last_path)

    def save_epoch(self, epoch: int) -> None:
        self._checkpoint().save(self.last_path.with_name(f"epoch{epoch}.pt"))

    def _evaluate(
        self,
        detector: Detector,
        candidates: int | None = None,
        samples: Sequence[Sample] = (),
        confidence: float | None = None,
    ) -> Evaluation:
        samples, names = samples or self.start.dataset.splits["val"], self.start.dataset.names
        noamp = self.start.options.noamp or self.learner.overflowed
        network = TorchNetwork(detector, self.learner.device, noamp)
        predictor = Predictor(network, names, self.start.checkpoint.scaling_rule)
        iou = usual_iou(detector.oriented, scoring=True)
        as_in_val = Selection(confidence=SCORING_CONFIDENCE, iou=iou, candidates=candidates)
        found = predict_samples(predictor, samples, as_in_val)
        return Evaluation(zip(samples, found, strict=True), names, confidence=confidence)

    def _checkpoint(self) -> Checkpoint:
        weights = {
            name: tensor.to("cpu", copy=True).contiguous()
            for name, tensor in self.model.state_dict().items()
        }
        confidence = self.standing.confidence
        return replace(self.start.checkpoint, weights=weights, confidence=confidence, training=None)
