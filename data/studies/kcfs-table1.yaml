title: "KCFS Table 1: anchors by K-means++"
common: {base: yolov5s-v5.0.yaml, box_loss: giou, anchor_method: kmeans} # the paper's baseline
train: {epochs: 100}
val: {protocol: yolov5}

variants:
  YOLOv5: {}
  + K-means++: {anchor_method: kmeans++}
  COCO's anchors: {anchor_method: coco} # not in the paper

tables:
  NWPU VHR-10:
    data: nwpu.yaml
    paper:
      columns: [map50, precision, recall, fps]
      YOLOv5: [91.08, 91.08, 86.26, 54.3]
      + K-means++: [91.71, 95.86, 87.82, 52.1]
  RSOD:
    data: rsod.yaml
    paper:
      columns: [map50, precision, recall, fps]
      YOLOv5: [90.67, 90.59, 89.56, 56.5]
      + K-means++: [93.97, 95.27, 91.41, 54.3]
  UCAS-AOD cars:
    data: ucas-aod-car.yaml
    paper:
      columns: [map50, precision, recall, fps]
      YOLOv5: [86.48, 85.30, 83.36, 60.6]
      + K-means++: [88.17, 91.04, 83.68, 55.9]
