"""A graph that ends in the OrientedRCNN head."""

import math

import torch
from torch import Tensor, nn

from kcfs.detectors.base import Detector
from kcfs.detectors.decoding import require_finite
from kcfs.detectors.orcnn.coding import decode_refinements
from kcfs.detectors.orcnn.decoding import decode, proposal_shortfall
from kcfs.detectors.orcnn.head import OrientedRCNN, Pyramid
from kcfs.detectors.orcnn.loss import RCNNLossSettings, orcnn_loss
from kcfs.detectors.orcnn.proposals import propose
from kcfs.structures.instances import Batch, Instances

_SPARE = 1.1  # so that a few more objects do not call for another round


class OrientedRCNNDetector(Detector):
    oriented = True
    two_stage = True
    loss_settings = RCNNLossSettings
    recipe_variant = "oriented"
    head: OrientedRCNN

    def forward(self, images: Tensor) -> Tensor:
        """(B, proposals, 5 + classes): an rbox, then each class's probability."""
        pyramid = self.run(self.padded(images))
        return self._table(pyramid)

    def loss(self, batch: Batch, settings: RCNNLossSettings) -> dict[str, Tensor]:
        return orcnn_loss(self.run(self.padded(batch.images)), self.head, batch, settings)

    def output_layers(self) -> list[nn.Module]:
        head = self.head
        return [head.rpn_logits, head.rpn_offsets, head.class_logits, head.refinements]

    def export_outputs(self, images: Tensor) -> dict[str, Tensor]:
        return {"output0": self(images)}

    def predict(self, images: Tensor, min_score: float) -> list[Instances]:
        """A crowded view gets more proposals, until they are enough for the objects they show."""
        pyramid = self.run(self.padded(images))
        require_finite(*pyramid.logits, *pyramid.offsets)
        found = []
        for image, table in enumerate(self._table(pyramid)):
            require_finite(table)
            while (factor := proposal_shortfall(table.detach(), min_score)) > 1:
                own = Pyramid(*([level[image, None] for level in part] for part in pyramid))
                [table] = self._table(
                    own, math.ceil(_SPARE * factor * len(table) / self.head.proposals)
                )
                require_finite(table)
            found.append(decode(table, min_score))
        return found

    def _table(self, pyramid: Pyramid, lots: int = 1) -> Tensor:
        """As `forward`, with `lots` times the proposals. A lot at a time bounds the memory."""
        proposals, real = propose(pyramid, self.head.anchors(pyramid), lots * self.head.proposals)
        parts = zip(proposals.chunk(lots, dim=1), real.chunk(lots, dim=1), strict=True)
        return torch.cat([self._judged(pyramid.maps, *part) for part in parts], dim=1)

    def _judged(self, maps: list[Tensor], proposals: Tensor, real: Tensor) -> Tensor:
        owners = torch.arange(real.shape[0], device=real.device)[:, None].expand_as(real)
        logits, refinements = (
            part.unflatten(0, (-1, self.head.proposals))
            for part in self.head.roi_head(maps, proposals.flatten(0, 1), owners.flatten())
        )
        probabilities = logits.softmax(dim=2)[..., :-1] * real[..., None]
        return torch.cat([decode_refinements(refinements, proposals), probabilities], dim=2)


DETECTOR = OrientedRCNNDetector
