"""Speed and memory from JPEG files to label files on the CPU, ours beside the peer's.

Run it alone: python utils/bench_detect.py
For oriented boxes, add: --graphs kcfs2-n-obb --data dota-small.yaml
"""

import argparse
import json
import re
import shutil
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

from rivals import Outcome, Peer, common_options, machine, run_ours, yolo_copy

import kcfs
from kcfs.checkpoint.weights import load_checkpoint, load_detector
from kcfs.inference.backends.runtimes import cpu_streams
from kcfs.nn.devices import select_device
from kcfs.studies.costs import costs, gflops
from kcfs.support.allocator import keep_freed_memory
from kcfs.support.tables import format_table

IMGSZ = 640
TILE = 1024  # as in ORCNN-X's Table 7
CANDIDATES_PER_IMAGE = 50
PEER_BATCHES = (1, 8)  # each is tried in PyTorch, and its quicker one counts
PEER_GRAPHS = {"kcfs2-n": "yolo26n", "kcfs2-n-obb": "yolo26n-obb"}  # others meet their namesakes
EXPORTS = {"onnx": "last.onnx", "openvino": "last_openvino_model"}
_RUN_NUMBERS = count()


@dataclass(frozen=True)
class Job:
    """One detection run: its images, its output folder and its thresholds."""

    source: Path
    out: Path
    conf: float
    iou: float

    def label_files(self) -> list[Path]:
        """The label files that the run has written."""
        return list((self.out / "labels").glob("*.txt"))


Detect = Callable[[Job], Outcome]


def detect_ours(weights: Path, job: Job, flags: tuple[str, ...] = ()) -> Outcome:
    """Runs `kcfs detect` on a job, writing only label files."""
    return run_ours(
        "detect",
        "--weights",
        weights,
        "--source",
        job.source,
        "--imgsz",
        IMGSZ,
        "--conf",
        job.conf,
        "--iou",
        job.iou,
        "--save-txt",
        "--save-conf",
        "--nosave",
        "--project",
        job.out.parent,
        "--name",
        job.out.name,
        *flags,
    )


def detect_peer(peer: Peer, weights: Path, batch: int, job: Job) -> Outcome:
    """Runs the peer's prediction on a job, writing only label files."""
    return peer.run(
        "predict",
        model=weights,
        source=job.source,
        imgsz=IMGSZ,
        conf=job.conf,
        iou=job.iou,
        max_det=3000,
        save_txt=True,
        save_conf=True,
        save=False,
        batch=batch,
        device="cpu",
        channels_last=True,
        project=job.out.parent,
        name=job.out.name,
    )


class Bench:
    """Times detection on copies of some images in a scratch folder."""

    def __init__(self, images: list[Path], scratch: Path, copies: int, repeats: int) -> None:
        self.scratch = scratch
        self.repeats = repeats
        self.few = self._folder("few", images[::8])
        self.many = self._folder("many", images * copies)

    def threshold(self, detect: Detect) -> float:
        """The score above which a model has `CANDIDATES_PER_IMAGE` boxes per image before NMS."""
        detect(job := self._job(self.few, conf=1e-5, iou=1))
        scores = [
            float(row.split()[-1])
            for path in job.label_files()
            for row in path.read_text().splitlines()
        ]
        return sorted(scores)[-CANDIDATES_PER_IMAGE * len(list(self.few.iterdir()))]

    def measure(self, detect: Detect, conf: float) -> dict[str, Any]:
        """The quickest repeat's figures. The rate runs from first to last label file."""
        results: list[dict[str, Any]] = []
        for _ in range(self.repeats):
            outcome = detect(job := self._job(self.many, conf, iou=0.45))
            written = sorted((int(path.stem), path.stat().st_mtime) for path in job.label_files())
            if len(written) < 2:
                raise SystemExit(f"Nothing scores above {conf}: the model's best scores are tied.")
            (first, began) = written[0]
            (last, ended) = written[-1]
            results.append(
                {
                    "rate": (last - first) / (ended - began),
                    "seconds": outcome.seconds,
                    "mib": outcome.peak_mib,
                    "cores": outcome.cpu_seconds / outcome.seconds,
                    "printed": outcome.printed,
                }
            )
        return max(results, key=lambda result: result["rate"])

    def _job(self, source: Path, conf: float, iou: float) -> Job:
        return Job(source, self.scratch / f"run{next(_RUN_NUMBERS)}", conf, iou)

    def _folder(self, name: str, images: list[Path]) -> Path:
        (folder := self.scratch / name).mkdir()
        for number, path in enumerate(images):
            shutil.copy(path, folder / f"{number:05}{path.suffix}")
        return folder


def figures_of_ours(bench: Bench, weights: Path) -> dict[str, Any]:
    """The speed, memory and GFLOPs of one of our checkpoints."""
    conf = bench.threshold(detect := partial(detect_ours, weights))
    result = bench.measure(detect, conf)
    network = float(re.findall(r"([\d.]+) ms inference", result["printed"])[-1]) / 1000
    return {
        "ours": result["rate"],
        "ours_fp32": bench.measure(partial(detect, flags=("--noamp",)), conf)["rate"],
        "ours_conf": conf,
        "ours_seconds": result["seconds"],
        "ours_mib": result["mib"],
        "ours_busy_cores": result["cores"],
        "ours_gflops": gflops(load_detector(load_checkpoint(weights), weights), IMGSZ),
        "outside_network": 1 - network * result["rate"] / cpu_streams(),
    }


def figures_of_peer(bench: Bench, peer: Peer, weights: Path) -> dict[str, Any]:
    """The speed, memory and GFLOPs of a peer's checkpoint, at its quicker batch size."""
    ways = [partial(detect_peer, peer, weights, batch) for batch in PEER_BATCHES]
    conf = bench.threshold(ways[0])
    result = max((bench.measure(way, conf) for way in ways), key=lambda one: one["rate"])
    return {
        "peer": result["rate"],
        "peer_conf": conf,
        "peer_seconds": result["seconds"],
        "peer_mib": result["mib"],
        "peer_busy_cores": result["cores"],
        "peer_gflops": float(re.findall(r"([\d.]+) GFLOPs", result["printed"])[0]),
    }


def compare(bench: Bench, peer: Peer, graph: str, data: Path, exports: list[str]) -> dict[str, Any]:
    """Times one graph and its exports on both sides.

    Both sides first train for a moment, as untrained weights give every box the same score.
    """
    folder = bench.scratch / graph
    run_ours(
        "train",
        "--cfg",
        f"{graph}.yaml",
        "--data",
        data,
        "--epochs",
        1,
        "--imgsz",
        160,
        "--noplots",
        "--project",
        folder,
        "--name",
        "ours",
    )
    peer.run(
        "train",
        model=f"{PEER_GRAPHS.get(graph, graph)}.yaml",
        data=data,
        epochs=2,
        imgsz=160,
        optimizer="AdamW",
        lr0=0.002,
        warmup_epochs=0,
        val=False,
        batch=4,
        nbs=4,
        pretrained=False,
        plots=False,
        device="cpu",
        project=folder,
        name="peer",
    )
    row = figures_of_ours(bench, folder / "ours/weights/last.pt") | figures_of_peer(
        bench, peer, folder / "peer/weights/last.pt"
    )
    row["ratio"] = row["ours"] / row["peer"]
    if exports:
        run_ours("export", "--weights", folder / "ours/weights/last.pt", "--include", *exports)
    for kind in exports:
        ours = partial(detect_ours, folder / "ours/weights" / EXPORTS[kind])
        row[f"ours_{kind}"] = bench.measure(ours, row["ours_conf"])["rate"]
        rates = []
        for dynamic in (True, False):  # a fixed size is padded more, but may run more quickly
            peer.run(
                "export",
                model=folder / "peer/weights/last.pt",
                format=kind,
                imgsz=IMGSZ,
                dynamic=dynamic,
            )
            theirs = partial(detect_peer, peer, folder / "peer/weights" / EXPORTS[kind], 1)
            rates.append(bench.measure(theirs, row["peer_conf"])["rate"])
        row[f"peer_{kind}"] = max(rates)
        row[f"{kind}_ratio"] = row[f"ours_{kind}"] / max(rates)
    return row


def from_files_to_labels(arguments: argparse.Namespace) -> tuple[dict[str, dict[str, Any]], str]:
    """Runs all comparisons. Returns their figures by model, and the peer's name and version."""
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        peer = Peer(arguments.peer_env, scratch)
        oriented = {kcfs.build(f"{graph}.yaml").oriented for graph in arguments.graphs}
        if len(oriented) > 1:
            raise SystemExit("--graphs: time the upright ones and the oriented ones separately.")
        data = yolo_copy(arguments, scratch / "data", any(oriented))
        bench = Bench(
            sorted((data.parent / "images/val").iterdir()),
            scratch,
            arguments.copies,
            arguments.repeats,
        )
        figures = {
            graph: compare(bench, peer, graph, data, arguments.exports)
            for graph in arguments.graphs
        }
        if arguments.weights:
            figures[arguments.weights.stem] = figures_of_ours(bench, arguments.weights)
    return figures, f"ultralytics {peer.version}"


def main() -> None:
    """Runs the benchmark, and prints its table."""
    parser = common_options(__doc__)
    parser.add_argument("--graphs", nargs="*", default=["kcfs2-n"])
    parser.add_argument("--weights", type=Path, help="a checkpoint to time on its own")
    parser.add_argument("--exports", nargs="*", default=list(EXPORTS), choices=EXPORTS)
    parser.add_argument("--networks", nargs="+", help="only time these graphs, such as orcnn-x-50")
    parser.add_argument("--device", default="cpu", help="for --networks")
    parser.add_argument("--copies", type=int, default=1, help="of the val images")
    parser.add_argument("--repeats", type=int, default=2)
    arguments = parser.parse_args()
    if arguments.networks:
        keep_freed_memory()
        device = select_device(arguments.device)
        figures = {cfg: costs(kcfs.build(cfg), TILE, device) for cfg in arguments.networks}
        setting = f"on {device}, for one tile of {TILE} px"
    else:
        figures, setting = from_files_to_labels(arguments)
    keys = dict.fromkeys(key for row in figures.values() for key in row)
    rows = [
        (key, *(f"{row[key]:.4g}" if key in row else "" for row in figures.values()))
        for key in keys
    ]
    print(f"{machine()}, {setting}. `ours` and `peer` are images per second.")
    print(format_table([("", *figures), *rows]))
    if arguments.json:
        arguments.json.write_text(json.dumps(figures, indent=2))


if __name__ == "__main__":
    main()
