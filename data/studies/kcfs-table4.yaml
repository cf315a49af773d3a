title: "KCFS Table 4: BiFPN"
common: {base: yolov5s-v5.0.yaml, box_loss: giou, anchor_method: kmeans} # the paper's baseline
train: {epochs: 100}
val: {protocol: yolov5}

variants:
  YOLOv5: {}
  + BiFPN: {neck: BiFPN}

tables:
  NWPU VHR-10:
    data: nwpu.yaml
    paper:
      columns: [map50, precision, recall, fps]
      YOLOv5: [91.08, 91.08, 86.26, 54.3]
      + BiFPN: [91.92, 92.77, 88.67, 52.4]
  RSOD:
    data: rsod.yaml
    paper:
      columns: [map50, precision, recall, fps]
      YOLOv5: [90.67, 90.59, 89.56, 56.5]
      + BiFPN: [92.29, 91.19, 90.85, 54.9]
  UCAS-AOD cars:
    data: ucas-aod-car.yaml
    paper:
      columns: [map50, precision, recall, fps]
      YOLOv5: [86.48, 85.30, 83.36, 60.6]
      + BiFPN: [88.66, 89.75, 84.38, 55.6]
