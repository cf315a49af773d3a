"""The caveats that are reported beside a score."""

from dataclasses import asdict, dataclass, field, replace
from typing import Any

from kcfs.data.dataset import Dataset
from kcfs.data.sample import Sample
from kcfs.data.splits.history import SplitHistory
from kcfs.data.splits.leaks import leaked
from kcfs.evaluation.scores import Evaluation, Scores

_BRIEF = ("images", "instances", "map50", "map50_95", "precision", "recall")


@dataclass(frozen=True)
class ScoreContext:
    """Caveats to a score: leaked images, partly labelled rasters and unscored classes."""

    leaked_ids: list[str] = field(default_factory=list)
    without_leaked: Scores | None = None
    labelled_area: dict[str, float] = field(default_factory=dict)  # shares, by image id
    whole_raster: Scores | None = None
    synonyms: dict[str, str] = field(default_factory=dict)
    unscored_classes: dict[str, int] = field(default_factory=dict)  # object counts, by class name
    per_set: dict[str, Scores] = field(default_factory=dict)  # of a mixture

    def metrics(self) -> dict[str, Any]:
        """The entries that the caveats add to `metrics.json`."""
        per_set = {name: asdict(scores) for name, scores in self.per_set.items()}
        return {
            "leaked_images": len(self.leaked_ids),
            "leaked_ids": self.leaked_ids,
            "without_leaked": _brief(self.without_leaked),
            "labelled_area": self.labelled_area,
            "whole_raster": _brief(self.whole_raster),
            "synonyms": self.synonyms,
            "unscored_classes": self.unscored_classes,
            **({"per_set": per_set} if per_set else {}),
        }

    def notes(self, scores: Scores) -> list[str]:
        """The caveats as sentences, which are printed below the table of scores."""
        lines = [
            f"On {name}, {_in_words(own)}, with {'oriented' if own.oriented else 'upright'} boxes."
            for name, own in self.per_set.items()
        ]
        if self.unscored_classes:
            listed = ", ".join(f"{name} ({n:,})" for name, n in self.unscored_classes.items())
            lines.append(
                f"The model lacks these classes, so they are left out of the means: {listed}. "
                "--class-map gives them one of its names."
            )
        if self.labelled_area:
            lines.append("Only the labelled area is scored, which aoi.jpg shows.")
        if whole := self.whole_raster:
            lines.append(f"With the whole raster taken as labelled, {_in_words(whole)}.")
        if self.leaked_ids:
            rest = self.without_leaked
            lines.append(
                f"Leaked: {len(self.leaked_ids):,} of the {scores.images:,} images, such as "
                f"{self.leaked_ids[0]}, are copies of training images or show their ground, so "
                "the score reads too high. "
                + (f"Without them, {_in_words(rest)}." if rest else "No clean image has objects.")
            )
        return lines


def data_context(
    evaluation: Evaluation, dataset: Dataset, history: SplitHistory, split: str
) -> ScoreContext:
    """Finds the leaked and the partly labelled images among those of an evaluation."""
    samples = [image.sample for image in evaluation.images]
    rows = [] if split == "train" else leaked(samples, dataset, history)
    paths = {sample.path for sample in samples}
    rasters = [raster for raster in dataset.partly_labelled if raster.path in paths]
    return ScoreContext(
        leaked_ids=[samples[row].id for row in rows],
        without_leaked=evaluation.without(rows) if rows else None,
        labelled_area={raster.id: raster.labelled_share for raster in rasters},
        per_set=_per_set(evaluation, samples),
    )


def _per_set(evaluation: Evaluation, samples: list[Sample]) -> dict[str, Scores]:
    per_set = {}
    for subset in dict.fromkeys(sample.subset for sample in samples if sample.subset):
        others = [row for row, sample in enumerate(samples) if sample.subset != subset]
        if scores := evaluation.without(others):
            per_set[subset.name] = replace(scores, oriented=scores.oriented and subset.oriented)
    return per_set


def _brief(scores: Scores | None) -> dict[str, float] | None:
    return {key: getattr(scores, key) for key in _BRIEF} if scores else None


def _in_words(scores: Scores) -> str:
    return f"mAP50 is {scores.map50:.3f} and mAP50-95 {scores.map50_95:.3f}"
