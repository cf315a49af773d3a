"""How the time to open a dataset, and the memory to start training on it, grow with its size.

Run it alone, on Linux: python utils/bench_dataset.py
"""

import argparse
import io
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

from kcfs.datasets.opening import open_dataset
from kcfs.support.tables import format_table

OBJECTS_PER_IMAGE = 20
MAX_TIME_RATIO, MAX_MIB = 1.2, 2048  # the first is beyond growth in proportion


def write_dataset(folder: Path, count: int, label_format: str) -> None:
    """Distinct 640 px JPEGs without splits, so that opening has to split them too."""
    rng, encoded = np.random.default_rng(0), io.BytesIO()
    noise = Image.fromarray(rng.integers(0, 256, (8, 8, 3), np.uint8))
    noise.resize((640, 640)).save(encoded, "JPEG", comment="########")
    for name in ("images", "labels"):
        (folder / name).mkdir()
    images, objects = [], []
    for number in range(count):
        content = encoded.getvalue().replace(b"########", b"%08d" % number, 1)
        (folder / f"images/{number}.jpg").write_bytes(content)
        shares = rng.uniform([0.1, 0.1, 0.02, 0.02], [0.8, 0.8, 0.1, 0.1], (OBJECTS_PER_IMAGE, 4))
        if label_format == "yolo":
            rows = np.c_[np.arange(OBJECTS_PER_IMAGE) % 10, shares]
            np.savetxt(folder / f"labels/{number}.txt", rows, "%.5g")
        else:
            images.append({"id": number, "file_name": f"{number}.jpg"})
            for row, box in enumerate((shares * 640).round(2).tolist()):
                objects.append({"image_id": number, "category_id": row % 10, "bbox": box})
    if label_format == "coco":
        categories = [{"id": index, "name": f"kind {index}"} for index in range(10)]
        document = {"images": images, "categories": categories, "annotations": objects}
        (folder / "labels.json").write_text(json.dumps(document))


def seconds_to_open(folder: Path) -> float:
    start = time.perf_counter()
    open_dataset(folder)
    return time.perf_counter() - start


def training_peak_mib(folder: Path, seconds: float) -> int:
    """The peak resident memory of `train.py`, from its start until it has trained for a while."""
    command = [sys.executable, "-m", "kcfs", "train", "--cfg", "kcfs-n.yaml", "--device", "cpu"]
    command += ["--data", str(folder), "--project", str(folder / "runs")]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout
        if not any(line.startswith("Training for") for line in process.stdout):
            raise SystemExit("Training did not start.")
        time.sleep(seconds)
        status = Path(f"/proc/{process.pid}/status").read_text()
        os.kill(process.pid, signal.SIGKILL)
    return int(status.partition("VmHWM:")[2].split()[0]) // 1024


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs=2, default=[5000, 50_000])
    parser.add_argument("--format", choices=["yolo", "coco"], default="yolo")
    parser.add_argument("--seconds", type=float, default=30, help="of training to watch")
    arguments = parser.parse_args()
    rows = []
    for count in arguments.sizes:
        with tempfile.TemporaryDirectory() as name:
            write_dataset(folder := Path(name), count, arguments.format)
            seconds = min(seconds_to_open(folder) for _ in range(2))
            rows.append((count, seconds, training_peak_mib(folder, arguments.seconds)))
    print(format_table([("Images", "Seconds to open", "Training's peak MiB"), *rows], left=0))
    (few, quick, _), (many, slow, _) = rows
    print(f"{many / few:g} times the images took {slow / quick:.1f} times as long.")
    return int(slow / quick > MAX_TIME_RATIO * many / few or max(row[2] for row in rows) > MAX_MIB)


if __name__ == "__main__":
    sys.exit(main())
