"""How the time to open a dataset, and the memory to start training on it, grow with its size.

Every fifth image is a changed copy of the one before it. The first opening decodes every image,
and the second finds them in the cache.

Run it alone, on Linux: python utils/bench_dataset.py
"""

import argparse
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from kcfs.data.dataset import Dataset
from kcfs.data.load import open_dataset
from kcfs.io.images import write_image
from kcfs.io.pixels import Pixels, resize
from kcfs.support.tables import format_table

OBJECTS_PER_IMAGE = 20
COPY_EVERY = 5
MAX_TIME_RATIO = 1.2  # beyond growth in proportion to the images
MAX_MIB = 2048


def pictures(count: int, rng: np.random.Generator) -> Iterator[Pixels]:
    """Distinct 640 px images, and copies that are smaller, darker, flipped and turned."""
    for number in range(count):
        if number % COPY_EVERY < COPY_EVERY - 1:
            original = resize(rng.integers(0, 256, (24, 24, 3), np.uint8), (640, 640))
            yield original
        else:
            yield np.rot90(resize(original, (416, 416))[::-1] // 4 * 3, number).copy()


def write_dataset(folder: Path, count: int, label_format: str) -> None:
    """Writes JPEGs and labels without splits, so that opening has to split them too."""
    rng = np.random.default_rng(0)
    (folder / "labels").mkdir(parents=True)
    images = []
    objects = []
    for number, pixels in enumerate(pictures(count, rng)):
        write_image(folder / f"images/{number}.jpg", pixels)
        shares = rng.uniform([0.1, 0.1, 0.02, 0.02], [0.8, 0.8, 0.1, 0.1], (OBJECTS_PER_IMAGE, 4))
        if label_format == "yolo":
            rows = np.c_[np.arange(OBJECTS_PER_IMAGE) % 10, shares]
            np.savetxt(folder / f"labels/{number}.txt", rows, "%.5g")
        else:
            images.append({"id": number, "file_name": f"{number}.jpg"})
            for row, box in enumerate((shares * len(pixels)).round(2).tolist()):
                objects.append({"image_id": number, "category_id": row % 10, "bbox": box})
    if label_format == "coco":
        categories = [{"id": index, "name": f"kind {index}"} for index in range(10)]
        document = {"images": images, "categories": categories, "annotations": objects}
        (folder / "labels.json").write_text(json.dumps(document))


def timed_opening(folder: Path) -> tuple[float, Dataset]:
    """Opens a dataset, and returns the seconds that it took with the dataset."""
    start = time.perf_counter()
    dataset = open_dataset(folder)
    return time.perf_counter() - start, dataset


def parted_copies(dataset: Dataset) -> int:
    """How many copies are in another split than their original."""
    splits = {
        int(sample.path.stem): split
        for split, samples in dataset.splits.items()
        for sample in samples
    }
    copies = range(COPY_EVERY - 1, len(dataset.samples), COPY_EVERY)
    return sum(splits[number] != splits[number - 1] for number in copies)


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
    """Runs the benchmark, and returns 1 if a limit is passed or a copy is parted."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs=2, default=[5000, 50_000])
    parser.add_argument("--format", choices=["yolo", "coco"], default="yolo")
    parser.add_argument("--seconds", type=float, default=30, help="of training to watch")
    arguments = parser.parse_args()
    rows = []
    for count in arguments.sizes:
        with tempfile.TemporaryDirectory() as name:
            os.environ["KCFS_CACHE"] = str(Path(name, "cache"))
            write_dataset(folder := Path(name, "set"), count, arguments.format)
            first = timed_opening(folder)[0]
            second, dataset = timed_opening(folder)
            peak = training_peak_mib(folder, arguments.seconds)
            rows.append((count, first, second, parted_copies(dataset), peak))
    header = ("Images", "Seconds to open", "And again", "Copies parted", "Training's peak MiB")
    print(format_table([header, *rows], left=0))
    more, slower, slower_again = np.divide(rows[1][:3], rows[0][:3]).tolist()
    print(f"{more:g} times the images took {slower:.1f} times as long, then {slower_again:.1f}.")
    too_slow = max(slower, slower_again) > MAX_TIME_RATIO * more
    return int(too_slow or any(parted or peak > MAX_MIB for *_, parted, peak in rows))


if __name__ == "__main__":
    sys.exit(main())
