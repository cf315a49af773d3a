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

_HEADROOM = 1.1  # so that a few more objects do not call for another round


class OrientedRCNNDetector(Detector):
    """Oriented R-CNN: a two-stage detector of rotated boxes."""

    oriented = True
    two_stage = True
    loss_settings = RCNNLossSettings
    recipe_variants = ("oriented",)
    head: OrientedRCNN

    def forward(self, images: Tensor) -> Tensor:
        """Maps (B, 3, H, W) images to (B, proposals, 5 + classes): rboxes, then probabilities."""
        return self._table(self.run(self.padded(images)))

    def loss(self, batch: Batch, settings: RCNNLossSettings) -> dict[str, Tensor]:
        """The weighted `box`, `obj`, `cls` and `proposal` terms for a batch."""
        return orcnn_loss(self.run(self.padded(batch.images)), self.head, batch, settings)

    def output_layers(self) -> list[nn.Module]:
        """The last layers of the RPN and of the RoI head."""
        head = self.head
        return [head.rpn_logits, head.rpn_offsets, head.class_logits, head.refinements]

    def export_outputs(self, images: Tensor) -> dict[str, Tensor]:
        """The result of `forward`, as the only output."""
        return {"output0": self(images)}

    def predict(self, images: Tensor, min_score: float) -> list[Instances]:
        """Each image's rboxes that score above `min_score`, before NMS.

        A crowded image gets more proposals, until there are enough for the objects found in it.
        """
        pyramid = self.run(self.padded(images))
        require_finite(*pyramid.logits, *pyramid.offsets)
        results = []
        for image, table in enumerate(self._table(pyramid)):
            require_finite(table)
            while (factor := proposal_shortfall(table.detach(), min_score)) > 1:
                single = Pyramid(*([level[image, None] for level in part] for part in pyramid))
                chunks = math.ceil(_HEADROOM * factor * len(table) / self.head.proposals)
                [table] = self._table(single, chunks)
                require_finite(table)
            results.append(decode(table, min_score))
        return results

    def _table(self, pyramid: Pyramid, chunks: int = 1) -> Tensor:
        """Runs the second stage on `chunks` times the usual proposals, in chunks to save memory."""
        count = chunks * self.head.proposals
        proposals, valid = propose(pyramid, self.head.anchors(pyramid), count)
        parts = zip(proposals.chunk(chunks, dim=1), valid.chunk(chunks, dim=1), strict=True)
        return torch.cat([self._second_stage(pyramid.maps, *part) for part in parts], dim=1)

    def _second_stage(self, maps: list[Tensor], proposals: Tensor, valid: Tensor) -> Tensor:
        images = torch.arange(valid.shape[0], device=valid.device)[:, None].expand_as(valid)
        outputs = self.head.roi_head(maps, proposals.flatten(0, 1), images.flatten())
        logits, refinements = (part.unflatten(0, (-1, self.head.proposals)) for part in outputs)
        probabilities = logits.softmax(dim=2)[..., :-1] * valid[..., None]
        return torch.cat([decode_refinements(refinements, proposals), probabilities], dim=2)


DETECTORS = {"OrientedRCNN": OrientedRCNNDetector}
