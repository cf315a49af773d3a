"""The runs that a study needs, all checked before the first one starts."""

import hashlib
import inspect
import json
import re
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from kcfs.datasets.opening import open_for_use
from kcfs.datasets.sample import Dataset
from kcfs.datasets.scaling import DEFAULT_IMGSZ
from kcfs.detectors import build_detector
from kcfs.detectors.variants import whole_graph
from kcfs.evaluation.options import ValOptions
from kcfs.inference.costs import gflops, latency
from kcfs.inference.journal import stamp
from kcfs.inference.networks import TorchNetwork
from kcfs.nn.registry import MODULES, is_built_in
from kcfs.studies.options import AblateOptions
from kcfs.studies.runs import Run
from kcfs.studies.study import Study, Table, Variant
from kcfs.support.devices import select_device
from kcfs.support.errors import InputError, UsageError
from kcfs.support.options import DataOptions, Options
from kcfs.training.options import TrainOptions
from kcfs.training.recipe import load_recipe

_BATCH_SIZE = 16  # not fitted to the device, or a heavier variant could get more steps
_WITHOUT_EFFECT = ("data", "data_root", "device", "workers", "cache", "hyp", "noplots")


@dataclass(frozen=True)
class Row:
    name: str
    costs: dict[str, float]
    side: int  # of the image that they are for
    runs: list[Run]  # by seed


@dataclass(frozen=True)
class Plan:
    table: Table
    rows: list[Row]


def plan_study(study: Study, options: AblateOptions, folder: Path) -> list[Plan]:
    return [_plan_table(study, table, options, folder) for table in _chosen_tables(study, options)]


def _chosen_tables(study: Study, options: AblateOptions) -> list[Table]:
    if not options.data:
        if options.data_root and len({table.data for table in study.tables}) > 1:
            raise UsageError("--data-root needs --data here, as the study has several datasets.")
        return study.tables
    given = Path(options.data)
    own = [table for table in study.tables if table.data and Path(table.data).name == given.name]
    if own:
        return [replace(table, data=options.data) for table in own]
    if options.data == "demo" and not given.exists():
        return [replace(study.tables[0], name="demo scenes", data=None)]
    return [replace(study.tables[0], name=options.data, data=options.data)]


def _plan_table(study: Study, table: Table, options: AblateOptions, folder: Path) -> Plan:
    train, val = _options(study, table, options)
    origins = [f"{study.path}, variant '{variant.name}'" for variant in study.variants]
    graphs = [_graph(variant, study.path, options.width) for variant in study.variants]
    oriented = [build_detector(*pair).oriented for pair in zip(graphs, origins, strict=True)]
    if len(set(oriented)) > 1:
        raise InputError(study.path, "oriented and upright variants cannot share a table.")
    dataset, recipe = _open(study, train, oriented[0]), load_recipe(train, oriented[0])
    dataset.labelled(val.task)
    if train.batch_size == -1:
        train = replace(train, batch_size=recipe.batch or _BATCH_SIZE)
    shared = {key: value for key, value in asdict(train).items() if key not in _WITHOUT_EFFECT}
    shared |= {
        "data": _data_digest(dataset),
        "weights": train.weights and stamp(Path(train.weights).expanduser()),
    }
    side, rows = train.imgsz or max(DEFAULT_IMGSZ, recipe.crop), []
    scores = (
        f"scores-{_digest({k: v for k, v in asdict(val).items() if k not in _WITHOUT_EFFECT})}.json"
    )
    for variant, graph, origin in zip(study.variants, graphs, origins, strict=True):
        graph = graph | {"nc": 1 if train.single_cls else len(dataset.names)}
        settings = asdict(load_recipe(train, oriented[0], variant.recipe))
        # All that shapes a run is in its folder's name, so that none is reused for another.
        name = f"{_slug(variant.name)}-{_digest([graph, settings, shared, _own_code(graph)])}"
        runs = [
            Run(
                folder / name / f"seed{seed}",
                scores,
                graph,
                settings,
                replace(train, seed=seed),
                val,
            )
            for seed in range(options.seeds or study.seeds)
        ]
        rows.append(Row(variant.name, _costs(graph, origin, side, options), side, runs))
    return Plan(table, rows)


def _options(study: Study, table: Table, given: AblateOptions) -> tuple[TrainOptions, ValOptions]:
    """The study's, with the command's in their place."""
    try:
        # Without validation on the way, the last weights are scored, and not the luckiest.
        train = TrainOptions.from_keywords({"noval": True, "noplots": True} | table.train)
        val = ValOptions.from_keywords(table.val)
    except UsageError as error:
        raise InputError(study.path, str(error)) from error
    if given.epochs or given.time:
        train = replace(train, epochs=given.epochs, time=given.time)
    if given.imgsz:
        train = replace(train, imgsz=given.imgsz, scale=None)
    both = _given(given, "data_root", "device", "noamp") | {"data": table.data}
    train = replace(train, **both, **_given(given, "batch_size", "hyp", "no_pretrained"))
    return train, replace(val, **both | {"data_root": train.data_root})


def _given(options: Options, *names: str) -> dict[str, Any]:
    return {name: value for name in names if (value := getattr(options, name))}


def _open(study: Study, options: DataOptions, oriented: bool) -> Dataset:
    try:
        return open_for_use(options, oriented=oriented)
    except UsageError as error:
        if (
            len(datasets := {table.data for table in study.tables}) == 1
            or options.data not in datasets
        ):
            raise
        raise UsageError(f"{error} To run the study on one dataset alone, give --data.") from error


def _graph(variant: Variant, path: Path, width: float | None) -> dict[str, Any]:
    return whole_graph(variant.model, path) | ({"width_multiple": width} if width else {})


def _costs(
    graph: dict[str, Any], origin: str, side: int, options: AblateOptions
) -> dict[str, float]:
    detector = build_detector(graph, origin)
    milliseconds = latency(
        TorchNetwork(detector, select_device(options.device), options.noamp), side
    )
    return {
        "parameters": sum(layer.parameters for layer in detector.layers),
        "gflops": gflops(detector, side),
        "latency_ms": milliseconds,
        "fps": 1000 / milliseconds,
    }


def _own_code(graph: dict[str, Any]) -> list[str]:
    """The source of a user's blocks, where Python can find it."""
    found = []
    for _, _, module, _ in graph["backbone"] + graph["head"]:
        with suppress(OSError, TypeError):
            found += [] if is_built_in(MODULES[module]) else [inspect.getsource(MODULES[module])]
    return found


def _data_digest(dataset: Dataset) -> str:
    splits = {
        split: [
            _digest(
                [
                    one.signature,
                    one.shapes.round(2).tolist(),
                    one.classes.tolist(),
                    one.difficult.tolist(),
                ]
            )
            for one in samples
        ]
        for split, samples in dataset.splits.items()
    }
    return _digest([dataset.names, splits])


def _digest(content: object) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True, default=str).encode()).hexdigest()[:8]


def _slug(name: str) -> str:
    return "-".join(re.findall("[a-z0-9]+", name.lower()))[:40] or "variant"
