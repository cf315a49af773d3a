# The paper names no dataset here, but its counts are for four classes.
title: "KCFS Table 7: the necks' parameters"
common: {base: yolov5s-v5.0.yaml, box_loss: giou, anchor_method: kmeans} # the paper's baseline
train: {epochs: 100}
val: {protocol: yolov5}

variants:
  YOLOv5: {}
  + BiFPN: {neck: BiFPN}
  + P2: {neck: PANet+P2}
  + both: {neck: BiFPN+P2}

tables:
  RSOD:
    data: rsod.yaml
    paper:
      columns: [parameters]
      YOLOv5: [7.072]
      + BiFPN: [7.137]
      + P2: [7.224]
      + both: [7.298]
