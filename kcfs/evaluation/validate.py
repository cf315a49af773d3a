"""Scoring a model, or saved detections, on a dataset."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from kcfs.datasets.opening import open_for_use
from kcfs.datasets.sample import Sample
from kcfs.evaluation.alignment import align_classes, choose_samples, of_one_kind
from kcfs.evaluation.options import ValOptions
from kcfs.evaluation.predictions import read_predictions
from kcfs.evaluation.report import report
from kcfs.evaluation.saving import save_detections
from kcfs.evaluation.scores import Evaluation
from kcfs.inference.detections import Detections
from kcfs.inference.model import Model, choose_weights
from kcfs.inference.options import SCORING_CONFIDENCE, SelectionOptions
from kcfs.inference.predicting.predictor import Predictor
from kcfs.inference.predicting.selection import Selection, usual_iou
from kcfs.support import ranks
from kcfs.support.errors import UsageError, raising
from kcfs.support.progress import log, progress
from kcfs.support.runs import make_run_folder
from kcfs.support.yamls import write_yaml


class Scored(NamedTuple):
    evaluation: Evaluation
    about: dict[str, Any]  # as `report` takes it
    model: Model | None
    options: ValOptions  # with what the model supplied


@ranks.joined()
def validate(options: ValOptions) -> tuple[Path, dict[str, Any]]:
    """Returns the run folder, and the content of its `metrics.json`."""
    scored = score(options)
    return ranks.by_leader(lambda: _write_run(scored))


def score(options: ValOptions) -> Scored:
    """Validates without writing anything."""
    if options.predictions and (options.weights or not options.data):
        raise UsageError("--predictions needs --data, and takes the place of --weights.")
    model = None
    if not options.predictions:
        options = replace(options, weights=choose_weights(options.weights))
        model = Model(options)
        options = _with_trained_dataset(options, model)
    known = model.checkpoint.known_splits() if model else {}
    dataset = open_for_use(options, known, oriented=not model or model.oriented)
    dataset = dataset.with_stretch(model.checkpoint.stretch if model else None)
    labelled_names = dataset.names
    if options.single_cls:
        dataset = dataset.with_one_class()
    split, samples = choose_samples(
        dataset, "val" if options.task == "speed" else options.task, known
    )

    if model:
        names, numbers = align_classes(model.names, dataset, options)
        found = _predict(model, samples, options)
    else:
        assert options.predictions
        names = dataset.names
        numbers = [0 if options.single_cls else index for index in range(len(labelled_names))]
        saved = read_predictions(Path(options.predictions), samples, dataset, labelled_names)
        lowest = -1 if options.conf_thres is None else options.conf_thres
        found = [one.above(lowest).first(options.max_det) for one in saved]
    samples, found = of_one_kind(samples, found)
    renumbered = (replace(one, classes=np.take(numbers, one.classes), names=names) for one in found)
    # A threshold is a setting, so the test split must not choose its own.
    confidence = model.checkpoint.confidence if model and split == "test" else None
    evaluation = Evaluation(
        zip(samples, renumbered, strict=True), names, options.protocol, confidence, options.max_size
    )
    about = {
        "model": options.weights or options.predictions,
        "data": str(dataset.origin),
        "split": split,
        "augment": options.augment,
        "max_size": options.max_size,
    }
    return Scored(evaluation, about, model, options)


def _write_run(scored: Scored) -> tuple[Path, dict[str, Any]]:
    evaluation, about, model, options = scored
    folder = make_run_folder(options.project, options.name, options.exist_ok)
    write_yaml(folder / "opt.yaml", asdict(options))
    metrics = report(
        folder, evaluation, about, plots=not options.noplots and options.task != "speed"
    )
    if model:
        log.info(model.predictor.describe_speed())
    save_detections(folder, evaluation, options)
    log.info("Results are in %s", folder)
    return folder, metrics


def predict_samples(
    predictor: Predictor,
    samples: Sequence[Sample],
    selection: Selection,
    batch_size: int | None = None,
) -> list[Detections]:
    """Each rank detects in its share of the images, and all get every result."""
    own = ranks.own_share(samples)
    stream = predictor.stream([sample.file for sample in own], selection, batch_size)
    shown = progress(raising(stream), "Validating", total=len(own), unit=" images")
    return ranks.join_shares(list(shown))


def _predict(model: Model, samples: Sequence[Sample], options: ValOptions) -> list[Detections]:
    chosen = SelectionOptions(max_det=options.max_det, agnostic_nms=options.single_cls)
    if options.task != "speed":
        iou = (
            usual_iou(model.oriented, scoring=True)
            if options.iou_thres is None
            else options.iou_thres
        )
        lowest = SCORING_CONFIDENCE if options.conf_thres is None else options.conf_thres
        chosen = replace(chosen, conf_thres=lowest, iou_thres=iou)
    return predict_samples(model.predictor, samples, model.selection(chosen), options.batch_size)


def _with_trained_dataset(options: ValOptions, model: Model) -> ValOptions:
    trained = model.checkpoint.options
    options = replace(options, single_cls=options.single_cls or trained.get("single_cls", False))
    if not (options.data or options.imgsz or options.scale or options.gsd):
        model.predictor.scaling = model.checkpoint.scaling_rule  # with the --gsd of its training
    return model.checkpoint.with_own_dataset(options)
