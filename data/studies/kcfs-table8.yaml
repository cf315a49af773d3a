title: "KCFS Table 8: box losses"
common: {base: yolov5s-v5.0.yaml, box_loss: giou, anchor_method: kmeans} # the paper's baseline
train: {epochs: 100}
val: {protocol: yolov5}

variants:
  GIoU: {box_loss: giou}
  DIoU: {box_loss: diou}
  CIoU: {box_loss: ciou}
  SIoU: {box_loss: siou}

tables:
  NWPU VHR-10:
    data: nwpu.yaml
    paper:
      columns: [map50, precision, recall, fps]
      GIoU: [91.08, 91.08, 86.26, 53.1]
      DIoU: [91.75, 92.78, 87.27, 54.0]
      CIoU: [92.58, 93.22, 88.89, 54.3]
      SIoU: [92.99, 94.76, 89.73, 56.2]
  RSOD:
    data: rsod.yaml
    paper:
      columns: [map50, precision, recall, fps]
      GIoU: [90.67, 90.59, 89.56, 54.9]
      DIoU: [90.99, 91.73, 89.10, 57.3]
      CIoU: [91.46, 93.13, 89.45, 56.5]
      SIoU: [91.77, 94.60, 90.87, 58.1]
  UCAS-AOD cars:
    data: ucas-aod-car.yaml
    paper:
      columns: [map50, precision, recall, fps]
      GIoU: [86.48, 85.30, 83.36, 59.1]
      DIoU: [86.72, 86.71, 83.64, 58.8]
      CIoU: [88.16, 89.36, 83.74, 59.5]
      SIoU: [88.58, 89.55, 84.22, 63.3]
