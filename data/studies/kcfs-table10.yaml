# The other detectors' rows are quoted. `val.py --predictions` scores any of them as ours are.
title: "KCFS Table 10: other detectors, by class"
common: {base: yolov5s-v5.0.yaml, box_loss: giou, anchor_method: kmeans} # the paper's baseline
train: {epochs: 100}
val: {protocol: yolov5}

variants:
  YOLOv5: {}
  KCFS-YOLOv5: {base: kcfs.yaml, box_loss: siou, anchor_method: kmeans++}

tables:
  NWPU VHR-10:
    data: nwpu.yaml
    paper:
      columns: [airplane, ship, storage tank, baseball diamond, tennis court, basketball court,
        ground track field, harbor, bridge, vehicle, map50]
      SSD: [85.1, 72.7, 80.6, 85.1, 80.2, 70.6, 83.4, 67.6, 83.4, 72.2, 78.1]
      Faster R-CNN: [91.6, 81.9, 83.0, 85.8, 80.1, 82.9, 94.0, 78.1, 61.3, 76.1, 81.5]
      YOLOv3: [89.8, 77.9, 83.3, 89.4, 84.5, 74.6, 88.1, 71.6, 87.4, 76.3, 82.3]
      YOLOv5: [98.6, 83.3, 97.6, 97.5, 92.4, 82.9, 98.8, 80.3, 93.0, 86.4, 91.1]
      CAD: [97.0, 77.9, 95.6, 93.6, 87.6, 87.1, 99.6, 99.9, 86.2, 89.9, 91.5]
      ATTS: [99.8, 92.5, 97.1, 92.7, 93.7, 96.7, 98.4, 99.7, 71.5, 91.6, 93.4]
      CANet: [99.9, 86.0, 99.3, 97.3, 97.8, 84.8, 98.4, 90.4, 89.2, 90.3, 93.3]
      KCFS-YOLOv5: [99.5, 85.1, 98.1, 98.8, 96.4, 92.4, 99.5, 84.0, 94.3, 93.8, 94.2]
