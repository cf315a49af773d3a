"""One run of a study: training or resuming a variant at one seed, and scoring it."""

import json
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from kcfs.evaluation.options import ValOptions
from kcfs.evaluation.validate import score
from kcfs.studies.digests import options_digest
from kcfs.support.files import write_text
from kcfs.support.yamls import write_yaml
from kcfs.training.options import TrainOptions
from kcfs.training.train import train

Result = dict[str, Any]  # as metrics.json, with the run's `steps` and `resampled_map50`


@dataclass(frozen=True)
class StudyRun:
    """One variant at one seed, with its folder and its options."""

    folder: Path
    graph: dict[str, Any]
    recipe: dict[str, Any]
    train: TrainOptions
    val: ValOptions

    @property
    def _scores(self) -> Path:
        """The file of the run's scores. Tables that differ only in scoring share the training."""
        return self.folder / f"scores-{options_digest(self.val)}.json"

    def result(self) -> Result | None:
        """The run's saved scores, or None if it has not finished."""
        return json.loads(self._scores.read_bytes()) if self._scores.is_file() else None

    def finish(self) -> None:
        """Trains or resumes the run, scores its last weights, and saves the result."""
        _, trained = train(self._training())
        weights = str(self.folder / "weights/last.pt")
        evaluation, about, *_ = score(replace(self.val, weights=weights))
        result = {
            **about,
            **asdict(evaluation.scores),
            "steps": trained["steps"],
            "resampled_map50": [round(value, 5) for value in evaluation.resampled_map50],
        }
        write_text(self._scores, json.dumps(result))

    def _training(self) -> TrainOptions:
        options = self.train
        folder = self.folder
        if (last := folder / "weights/last.pt").is_file():
            return TrainOptions(
                resume=str(last),
                device=options.device,
                data=options.data,
                data_root=options.data_root,
            )
        write_yaml(folder / "model.yaml", self.graph)
        write_yaml(folder / "hyp.yaml", self.recipe)
        return replace(
            options,
            cfg=str(folder / "model.yaml"),
            hyp=str(folder / "hyp.yaml"),
            optimizer=None,  # both are in the recipe by now
            label_smoothing=None,
            project=str(folder.parent),
            name=folder.name,
            exist_ok=True,
        )
