# The other detectors' rows are quoted. `val.py --predictions` scores any of them as ours are.
title: "KCFS Table 11: other detectors, by class"
common: {base: yolov5s-v5.0.yaml, box_loss: giou, anchor_method: kmeans} # the paper's baseline
train: {epochs: 100}
val: {protocol: yolov5}

variants:
  YOLOv5: {}
  KCFS-YOLOv5: {base: kcfs.yaml, box_loss: siou, anchor_method: kmeans++}

tables:
  RSOD:
    data: rsod.yaml
    paper:
      columns: [aircraft, oiltank, playground, overpass, map50]
      Faster R-CNN: [90.2, 88.3, 72.1, 80.9, 82.9]
      YOLOv4: [88.8, 89.6, 76.4, 91.5, 86.6]
      YOLOv5: [92.6, 94.0, 81.2, 94.9, 90.7]
      RSyoloX: [null, null, null, null, 93.1]
      FCOS: [91.0, 97.6, 86.1, 99.7, 93.6]
      DA2FNet: [95.7, 97.7, 90.6, 95.1, 94.8]
      KCFS-YOLOv5: [97.4, 98.6, 85.6, 99.5, 95.3]
