title: "KCFS Table 9: each part added in turn"
common: {base: yolov5s-v5.0.yaml, box_loss: giou, anchor_method: kmeans} # the paper's baseline
train: {epochs: 100}
val: {protocol: yolov5}
cumulative: true

variants:
  YOLOv5: {}
  + K-means++: {anchor_method: kmeans++}
  + CA: {attention: CA}
  + neck: {neck: BiFPN+P2}
  + SIoU: {box_loss: siou}

tables:
  NWPU VHR-10:
    data: nwpu.yaml
    paper:
      columns: [map50, precision, recall, parameters, fps]
      YOLOv5: [91.08, 91.08, 86.26, 7.072, 54.3]
      + K-means++: [91.71, 95.86, 87.82, 7.156, 52.1]
      + CA: [93.11, 93.44, 88.22, 7.278, 49.8]
      + neck: [93.97, 93.51, 89.33, 7.341, 41.3]
      + SIoU: [94.21, 94.20, 89.42, 7.341, 43.9]
