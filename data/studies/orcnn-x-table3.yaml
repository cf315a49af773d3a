# The paper does not say what is small. Here it is a val object of at most 50² pixels in area.
# Larger ones are ignored, and so are the detections of them.
title: "ORCNN-X Table 3: small objects"
common: {base: orcnn-r101.yaml, scale: 0.5, degrees: 180} # several scales, and rotation
train: {hyp: paper, scale: 1}
val: {max_size: 50}

variants:
  ResNet: {}
  ResNeSt+: {backbone: [[-1, 1, ResNeStPlus, [resnest101e.in1k, [4, 8, 16, 32]]]]}

tables:
  DOTA:
    data: dota.yaml
    paper:
      columns: [bridge, harbor, ship, plane, helicopter, small-vehicle, large-vehicle,
        baseball-diamond, ground-track-field, tennis-court, basketball-court, soccer-ball-field,
        roundabout, swimming-pool, storage-tank, map50]
      ResNet: [62.7, 80.2, 81.9, 89.4, 66.1, 73.7, 83.8, 83.3, 78.6, 90.2, 85.2, 70.0, 65.3, 74.9, 82.4, 77.8]
      ResNeSt+: [64.4, 81.3, 81.7, 90.2, 67.7, 75.4, 84.5, 84.7, 79.3, 90.1, 87.6, 71.9, 66.4, 75.8, 83.2, 78.9]
