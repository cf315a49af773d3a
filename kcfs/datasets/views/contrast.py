"""One stretch for a training set of many images that are not 8-bit."""

from collections.abc import Sequence

import numpy as np

from kcfs.datasets.imagery.pixels import Stretch
from kcfs.datasets.imagery.scenes import Scene
from kcfs.datasets.sample import Sample

_MANY, _SAMPLED = 10, 64


def shared_stretch(samples: Sequence[Sample]) -> Stretch | None:
    """Chips that are each stretched alone would look nothing like the scene they came from."""
    if len(samples) < _MANY:
        return None
    own: list[Stretch] = []
    for sample in samples[:: len(samples) // _SAMPLED + 1]:
        stretch = Scene(sample.file).own_stretch()
        if not stretch or (own and not stretch.fits(own[0].dtype)):
            return None
        own.append(stretch)
    # A chip of nodata, or of one value, says nothing of the contrast.
    own = [one for one in own if one.low < one.high] or own
    low, high = (
        np.percentile([one.low for one in own], 5),
        np.percentile([one.high for one in own], 95),
    )
    return Stretch(own[0].dtype, float(low), float(high))
