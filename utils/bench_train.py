"""Accuracy for the same wall-clock time of training on the CPU, ours beside the peer's.

Run it alone: python utils/bench_train.py --minutes 30
"""

import csv
import io
import json
import math
import shutil
import tempfile
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from rivals import Peer, common_options, machine, run_ours, yolo_copy

from kcfs.support.tables import format_table
from kcfs.visuals.figures import figure

Result = dict[str, Any]

PEER_MODELS = ("yolo26n", "yolov5n")
PEER_SETTINGS = {
    "device": "cpu",
    "pretrained": False,
    "cache": "ram",
    "channels_last": True,
    "deterministic": False,
    "plots": False,
    "fliplr": 0.5,
    "flipud": 0.5,
    # Its defaults of 64, 3 and 10 are for runs of hundreds of epochs.
    "batch": 8,
    "nbs": 8,
    "warmup_epochs": 0.5,
    "close_mosaic": 2,
}


def add_transposes(dataset: Path) -> None:
    """With the peer's two flips, this gives it all eight flips and quarter turns."""
    for path in sorted((dataset / "images/train").iterdir()):
        turned = path.with_stem(f"{path.stem}-transposed")
        Image.open(path).transpose(Image.Transpose.TRANSPOSE).save(turned, quality=95)
        rows = read_rows(dataset / "labels/train" / f"{path.stem}.txt", 5)
        np.savetxt(
            dataset / "labels/train" / f"{turned.stem}.txt", rows[:, [0, 2, 1, 4, 3]], "%.7g"
        )


def read_rows(path: Path, columns: int) -> Any:
    return np.array(path.read_text().split() if path.exists() else [], float).reshape(-1, columns)


def score(dataset: Path, predictions: Path) -> Result:
    """Either side's YOLO label files, through one pycocotools call."""
    images, labels, found = sorted((dataset / "images/val").iterdir()), [], []  # type: ignore[var-annotated]
    for number, path in enumerate(images):
        size = np.tile(Image.open(path).size, 2)
        for folder, columns, objects in (
            (dataset / "labels/val", 5, labels),
            (predictions, 6, found),
        ):
            for row in read_rows(folder / f"{path.stem}.txt", columns):
                x, y, width, height = row[1:5] * size
                objects.append(
                    {
                        "id": len(objects) + 1,
                        "image_id": number,
                        "category_id": int(row[0]),
                        "bbox": [x - width / 2, y - height / 2, width, height],
                        "area": width * height,
                        "iscrowd": 0,
                        "score": row[-1],
                    }
                )
    if not found:
        return {"map50": 0.0, "map50_95": 0.0}
    truth = COCO()
    truth.dataset = {
        "images": [{"id": number} for number in range(len(images))],
        "categories": [{"id": index} for index in {label["category_id"] for label in labels}],
        "annotations": labels,
    }
    with redirect_stdout(io.StringIO()):
        truth.createIndex()
        scoring = COCOeval(truth, truth.loadRes(found), "bbox")
        scoring.params.maxDets = [len(found)]
        scoring.evaluate()
        scoring.accumulate()
    precision = scoring.eval["precision"][..., 0, 0]  # of objects of all sizes
    return {"map50": float(precision[0].mean()), "map50_95": float(precision.mean())}


def read_curve(run: Path, column: str) -> list[tuple[float, float]]:
    """Seconds and val mAP50, by the trainer's own clock and scorer."""
    with (run / "results.csv").open() as file:
        points = [
            (float(row["time"]), float(row[column]))
            for row in csv.DictReader(file, skipinitialspace=True)
        ]
    return [point for point in points if not math.isnan(point[1])]


def train_ours(cfg: str, data: Path, minutes: float, scratch: Path) -> Result:
    run = scratch / Path(cfg).stem
    outcome = run_ours(
        "train",
        "--cfg",
        cfg,
        "--data",
        data,
        "--time",
        minutes / 60,
        "--project",
        scratch,
        "--name",
        run.name,
    )
    run_ours(
        "val",
        "--weights",
        run / "weights/best.pt",
        "--save-conf",
        "--noplots",
        "--project",
        run,
        "--name",
        "val",
    )
    return score(data.parent, run / "val/labels") | {
        "seconds": outcome.seconds,
        "curve": read_curve(run, "metrics/mAP_0.5"),
    }


def train_peer(
    peer: Peer, model: str, imgsz: int, data: Path, minutes: float, scratch: Path
) -> Result:
    """Its `time` leaves out start-up and the final validation, so it gets those for free."""
    run, both = scratch / f"{model}-{imgsz}", {"data": data, "imgsz": imgsz}
    outcome = peer.run(
        "train",
        model=f"{model}.yaml",
        time=minutes / 60,
        project=scratch,
        name=run.name,
        **both,
        **PEER_SETTINGS,
    )
    peer.run(
        "val",
        model=run / "weights/best.pt",
        save_txt=True,
        save_conf=True,
        plots=False,
        max_det=3000,
        device="cpu",
        project=run,
        name="val",
        **both,
    )
    return score(data.parent, run / "val/labels") | {
        "seconds": outcome.seconds,
        "curve": read_curve(run, "metrics/mAP50(B)"),
    }


def plot(path: Path, runs: dict[str, Result], title: str) -> None:
    with figure(path, 8, 4.5) as drawn:
        axes = drawn.subplots()
        for name, run in runs.items():
            seconds, scores = np.transpose(run["curve"])
            [line] = axes.plot(seconds / 60, scores, label=f"{name}: {run['map50']:.3f}")
            axes.plot(run["seconds"] / 60, run["map50"], "o", color=line.get_color())
        axes.set(
            xlabel="minutes (lines: each trainer's own scores; dots: pycocotools)",
            ylabel="val mAP50",
            xlim=(0, None),
            ylim=(0, 1),
        )
        axes.set_title(title, size=10)
        drawn.legend(loc="outside right upper", frameon=False)


def main() -> None:
    parser = common_options(__doc__)
    parser.add_argument("--minutes", type=float, required=True, help="for each model")
    parser.add_argument("--cfg", default="kcfs-n.yaml", help="ours, from random weights")
    parser.add_argument("--pretrained-cfg", help="also train this graph with a timm backbone")
    parser.add_argument("--peer-models", nargs="+", default=PEER_MODELS)
    parser.add_argument("--peer-imgsz", type=int, nargs="+", default=[320], help="each is tried")
    parser.add_argument("--plot", type=Path, default=Path("runs/bench/train.png"))
    arguments = parser.parse_args()
    minutes = arguments.minutes
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        peer, data = Peer(arguments.peer_env, scratch), yolo_copy(arguments, scratch / "plain")
        add_transposes(turned := shutil.copytree(data.parent, scratch / "turned"))
        ours = {
            cfg: train_ours(cfg, data, minutes, scratch)
            for cfg in (arguments.cfg, arguments.pretrained_cfg)
            if cfg
        }
        peers = {
            f"{model} at {imgsz}": train_peer(
                peer, model, imgsz, turned / data.name, minutes, scratch
            )
            for model in arguments.peer_models
            for imgsz in arguments.peer_imgsz
        }
    own, runs, setting = (
        ours[arguments.cfg],
        ours | peers,
        f"{machine()}, ultralytics {peer.version}",
    )
    rows = [
        (name, f"{run['map50']:.3f}", f"{run['map50_95']:.3f}", round(run["seconds"]))
        for name, run in runs.items()
    ]
    print(setting, format_table([("Model", "mAP50", "mAP50-95", "Seconds"), *rows]), sep="\n")
    best = max(peers.values(), key=lambda run: run["map50"])
    reached = next((seconds for seconds, map50 in own["curve"] if map50 >= best["map50"]), None)
    print(f"Our lead over the best peer: {own['map50'] - best['map50']:+.3f} mAP50.")
    print(
        f"We reach its final score in {reached / best['seconds']:.0%} of its time."
        if reached
        else "We never reach its final score."
    )
    plot(arguments.plot, runs, setting)
    if arguments.json:
        figures = {"ours": own, "pretrained": ours.get(arguments.pretrained_cfg), "peers": peers}
        arguments.json.write_text(
            json.dumps(figures | {"seconds_to_best_peer": reached, "setting": setting})
        )


if __name__ == "__main__":
    main()
