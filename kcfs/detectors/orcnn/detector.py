"""A graph that ends in the OrientedRCNN head."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from kcfs.detectors.base import Candidates, Detector, LossSettings, Targets
from kcfs.detectors.orcnn.coding import decode_refinements
from kcfs.detectors.orcnn.head import OrientedRCNN
from kcfs.detectors.orcnn.loss import orcnn_loss
from kcfs.detectors.orcnn.proposals import propose


class OrientedDetector(Detector):
    oriented = pools_regions = True
    head: OrientedRCNN

    def forward(self, images: Tensor) -> Tensor:
        """(B, proposals, 5 + classes): an rbox, then each class's probability."""
        pyramid = self.run(self.padded(images))
        proposals, real = propose(pyramid, self.head.anchors(pyramid), self.head.proposals)
        owners = torch.arange(real.shape[0], device=real.device)[:, None].expand_as(real)
        logits, refinements = (
            part.unflatten(0, (-1, self.head.proposals))
            for part in self.head.judge(pyramid.maps, proposals.flatten(0, 1), owners.flatten())
        )
        chances = logits.softmax(dim=2)[..., :-1] * real[..., None]
        return torch.cat([decode_refinements(refinements, proposals), chances], dim=2)

    def loss(self, images: Tensor, targets: Targets, settings: LossSettings) -> dict[str, Tensor]:
        return orcnn_loss(self.run(self.padded(images)), self.head, targets, settings)

    def output_layers(self) -> list[nn.Module]:
        head = self.head
        return [head.rpn_logits, head.rpn_offsets, head.class_logits, head.refinements]

    def outputs(self, images: Tensor) -> dict[str, Tensor]:
        return {"output0": self(images)}

    def predict(self, images: Tensor, min_score: float) -> list[Candidates]:
        return self.read([self(images)], {}, min_score)

    @staticmethod
    def read(
        outputs: Sequence[Tensor], facts: dict[str, Any], min_score: float
    ) -> list[Candidates]:
        """A box is a candidate for every class that scores enough."""
        found = []
        for table in outputs[0]:
            rows, classes = (table[:, 5:] > min_score).nonzero(as_tuple=True)
            found.append(Candidates(table[rows, :5], table[rows, 5 + classes], classes))
        return found
