title: "KCFS Table 3: coordinate attention"
common: {base: yolov5s-v5.0.yaml, box_loss: giou, anchor_method: kmeans} # the paper's baseline
train: {epochs: 100}
val: {protocol: yolov5}

variants:
  YOLOv5: {}
  + CA: {attention: CA}

tables:
  NWPU VHR-10:
    data: nwpu.yaml
    paper:
      columns: [map50, precision, recall, fps]
      YOLOv5: [91.08, 91.08, 86.26, 54.3]
      + CA: [93.00, 94.18, 88.27, 50.0]
  RSOD:
    data: rsod.yaml
    paper:
      columns: [map50, precision, recall, fps]
      YOLOv5: [90.67, 90.59, 89.56, 56.5]
      + CA: [94.17, 95.27, 91.87, 51.0]
  UCAS-AOD cars:
    data: ucas-aod-car.yaml
    paper:
      columns: [map50, precision, recall, fps]
      YOLOv5: [86.48, 85.30, 83.36, 60.6]
      + CA: [87.80, 85.54, 84.24, 52.1]
