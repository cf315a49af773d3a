"""Random pixels, and a mask that hides their top ten rows."""

import numpy as np

ONE_BAND = np.random.default_rng(0).integers(1, 256, (64, 64, 1), np.uint8)
RANDOM = np.random.default_rng(0)
PIXELS = RANDOM.integers(1, 255, (40, 60, 3), np.uint8)
VALID = np.arange(40)[:, None].repeat(60, 1) >= 10
