import math

import numpy as np
import pytest
import shapely

from kcfs.structures.boxes import clip_to_window
from kcfs.structures.rboxes import min_area_rboxes
from tests.polygons import quad


def test_a_cut_box_keeps_its_angle_and_holds_what_shows():
    whole, window = quad(0, 50, 80, 10, 0.4), np.array([0.0, 0, 100, 100])
    cut, away = clip_to_window(np.array([whole, whole - 500]), window)
    assert min_area_rboxes(cut[None])[0, 2:] == pytest.approx([40 + 5 * math.tan(0.4), 10, 0.4])
    assert shapely.Polygon(cut).buffer(1e-6).contains(shapely.Polygon(whole) & shapely.box(*window))
    assert shapely.Polygon(away).area == 0
