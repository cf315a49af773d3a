"""TensorBoard's log of a run, where TensorBoard is installed."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

from kcfs.support import distributed
from kcfs.training.records import Row


@contextmanager
def tensorboard_log(folder: Path, first_epoch: int) -> Iterator[Callable[[Row], None]]:
    """Yields a function that logs a row of `results.csv`, if TensorBoard is installed."""
    if not (distributed.is_main_process() and find_spec("tensorboard")):
        yield lambda _: None
        return
    from torch.utils.tensorboard import SummaryWriter

    def log_row(row: Row) -> None:
        for name, value in row.items():
            if "/" in name and not math.isnan(value):
                writer.add_scalar(name, value, row["epoch"])
        writer.flush()

    # Purging hides what a killed run logged after its last checkpoint.
    with SummaryWriter(folder, purge_step=first_epoch) as writer:
        yield log_row
