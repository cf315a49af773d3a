title: "KCFS Table 5: the head for tiny objects"
common: {base: yolov5s-v5.0.yaml, box_loss: giou, anchor_method: kmeans} # the paper's baseline
train: {epochs: 100}
val: {protocol: yolov5}

variants:
  YOLOv5: {}
  + P2: {neck: PANet+P2}

tables:
  NWPU VHR-10:
    data: nwpu.yaml
    paper:
      columns: [map50, precision, recall, fps]
      YOLOv5: [91.08, 91.08, 86.26, 54.3]
      + P2: [93.47, 93.58, 89.04, 45.2]
  RSOD:
    data: rsod.yaml
    paper:
      columns: [map50, precision, recall, fps]
      YOLOv5: [90.67, 90.59, 89.56, 56.5]
      + P2: [91.79, 93.30, 88.83, 46.7]
  UCAS-AOD cars:
    data: ucas-aod-car.yaml
    paper:
      columns: [map50, precision, recall, fps]
      YOLOv5: [86.48, 85.30, 83.36, 60.6]
      + P2: [87.92, 87.52, 83.51, 48.8]
