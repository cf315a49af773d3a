"""A graph that ends in the OrientedRCNN head."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from kcfs.detectors.base import Candidates, Detector, LossSettings, Targets
from kcfs.detectors.orcnn.coding import decode_refinements
from kcfs.detectors.orcnn.decoding import shortfall
from kcfs.detectors.orcnn.head import OrientedRCNN, Pyramid
from kcfs.detectors.orcnn.loss import orcnn_loss
from kcfs.detectors.orcnn.proposals import propose
from kcfs.nn.devices import require_finite

_SPARE = 1.1  # so that a few more objects do not call for another round


class OrientedDetector(Detector):
    oriented = pools_regions = True
    head: OrientedRCNN

    def forward(self, images: Tensor) -> Tensor:
        """(B, proposals, 5 + classes): an rbox, then each class's probability."""
        pyramid = self.run(self.padded(images))
        return self._table(pyramid)

    def loss(self, images: Tensor, targets: Targets, settings: LossSettings) -> dict[str, Tensor]:
        return orcnn_loss(self.run(self.padded(images)), self.head, targets, settings)

    def output_layers(self) -> list[nn.Module]:
        head = self.head
        return [head.rpn_logits, head.rpn_offsets, head.class_logits, head.refinements]

    def outputs(self, images: Tensor) -> dict[str, Tensor]:
        return {"output0": self(images)}

    def predict(self, images: Tensor, min_score: float) -> list[Candidates]:
        """A crowded view gets more proposals, until they are enough for the objects they show."""
        pyramid = self.run(self.padded(images))
        require_finite(*pyramid.logits, *pyramid.offsets)
        found = []
        for image, table in enumerate(self._table(pyramid)):
            require_finite(table)
            while (factor := shortfall(table, min_score)) > 1:
                own = Pyramid(*([level[image, None] for level in part] for part in pyramid))
                [table] = self._table(
                    own, math.ceil(_SPARE * factor * len(table) / self.head.proposals)
                )
                require_finite(table)
            found.append(_candidates(table, min_score))
        return found

    @staticmethod
    def read(
        outputs: Sequence[Tensor], facts: dict[str, Any], min_score: float
    ) -> list[Candidates]:
        return [_candidates(table, min_score) for table in outputs[0]]

    def _table(self, pyramid: Pyramid, lots: int = 1) -> Tensor:
        """As `forward`, with `lots` times the proposals. A lot at a time bounds the memory."""
        proposals, real = propose(pyramid, self.head.anchors(pyramid), lots * self.head.proposals)
        parts = zip(proposals.chunk(lots, dim=1), real.chunk(lots, dim=1), strict=True)
        return torch.cat([self._judged(pyramid.maps, *part) for part in parts], dim=1)

    def _judged(self, maps: list[Tensor], proposals: Tensor, real: Tensor) -> Tensor:
        owners = torch.arange(real.shape[0], device=real.device)[:, None].expand_as(real)
        logits, refinements = (
            part.unflatten(0, (-1, self.head.proposals))
            for part in self.head.judge(maps, proposals.flatten(0, 1), owners.flatten())
        )
        chances = logits.softmax(dim=2)[..., :-1] * real[..., None]
        return torch.cat([decode_refinements(refinements, proposals), chances], dim=2)


def _candidates(table: Tensor, min_score: float) -> Candidates:
    """A box is a candidate for every class that scores enough."""
    rows, classes = (table[:, 5:] > min_score).nonzero(as_tuple=True)
    return Candidates(table[rows, :5], table[rows, 5 + classes], classes)
