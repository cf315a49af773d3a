title: "KCFS Table 6: BiFPN with the head for tiny objects"
common: {base: yolov5s-v5.0.yaml, box_loss: giou, anchor_method: kmeans} # the paper's baseline
train: {epochs: 100}
val: {protocol: yolov5}

variants:
  YOLOv5: {}
  + neck: {neck: BiFPN+P2}

tables:
  NWPU VHR-10:
    data: nwpu.yaml
    paper:
      columns: [map50, precision, recall, fps]
      YOLOv5: [91.08, 91.08, 86.26, 54.3]
      + neck: [93.77, 93.69, 89.71, 42.6]
  RSOD:
    data: rsod.yaml
    paper:
      columns: [map50, precision, recall, fps]
      YOLOv5: [90.67, 90.59, 89.56, 56.5]
      + neck: [93.77, 93.60, 92.87, 42.9]
  UCAS-AOD cars:
    data: ucas-aod-car.yaml
    paper:
      columns: [map50, precision, recall, fps]
      YOLOv5: [86.48, 85.30, 83.36, 60.6]
      + neck: [89.86, 90.02, 86.85, 45.5]
