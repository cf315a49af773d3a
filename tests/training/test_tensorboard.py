import numpy as np
import pytest

import kcfs


def test_tensorboard_gets_the_rows_of_the_results(quick):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    folder = kcfs.train(**quick).folder
    logged = EventAccumulator(str(folder)).Reload().Scalars("train/box_loss")
    written = np.loadtxt(folder / "results.csv", delimiter=",", skiprows=1)[:, 1]
    assert [event.step for event in logged] == [0, 1]
    assert [event.value for event in logged] == pytest.approx(written, rel=1e-3)
