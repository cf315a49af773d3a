"""Starting or resuming a run."""

import json
import time
from pathlib import Path
from typing import Any

from kcfs.inference.networks.checkpoint import load_checkpoint
from kcfs.support import ranks
from kcfs.support.devices import select_device
from kcfs.support.errors import InputError
from kcfs.support.progress import log
from kcfs.training.batch_size import require_even_shares
from kcfs.training.options import TrainOptions
from kcfs.training.resume import find_last, run_folder_of, start_again
from kcfs.training.start import start_new
from kcfs.training.trainer import Trainer


@ranks.joined()
def train(options: TrainOptions, started: float | None = None) -> tuple[Path, dict[str, Any]]:
    """Returns the run folder, and the content of its `metrics.json`.

    `--time` counts from `started`, a reading of `time.monotonic`, or else from now.
    """
    started = started or time.monotonic()
    device = select_device(options.device)
    if options.batch_size > 0:
        require_even_shares(options.batch_size)
    if not options.resume:
        start = start_new(options, device)
    elif (checkpoint := load_checkpoint(path := find_last(options))).training:
        start = start_again(options, path, checkpoint)
        require_even_shares(start.options.batch_size)
        log.info("Resuming %s", path)
    elif path.name == "last.pt" and (metrics := run_folder_of(path) / "metrics.json").is_file():
        log.info(
            "%s has finished. To train it further, start a new run with --weights %s",
            metrics.parent,
            path,
        )
        return metrics.parent, json.loads(metrics.read_bytes())
    else:
        raise InputError(
            path,
            "only an unfinished run's last.pt resumes. To start from this file, use --weights.",
        )
    return start.folder, Trainer(start, select_device(start.options.device), started).run()
