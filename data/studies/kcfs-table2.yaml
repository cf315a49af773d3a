title: "KCFS Table 2: attention modules"
common: {base: yolov5s-v5.0.yaml, box_loss: giou, anchor_method: kmeans} # the paper's baseline
train: {epochs: 100}
val: {protocol: yolov5}

variants:
  YOLOv5: {}
  + SE: {attention: SE}
  + CBAM: {attention: CBAM}
  + NAM: {attention: NAM}
  + ECA: {attention: ECA}
  + CA: {attention: CA}

tables:
  RSOD:
    data: rsod.yaml
    paper:
      columns: [map50, precision, recall, parameters, latency_ms, fps]
      YOLOv5: [90.67, 90.59, 89.56, 7.072, 17.7, 56.5]
      + SE: [91.56, 91.64, 87.65, 7.200, 18.3, 54.6]
      + CBAM: [93.76, 95.25, 91.80, 7.302, 19.5, 51.3]
      + NAM: [92.14, 92.98, 89.54, 7.237, 20.3, 49.3]
      + ECA: [93.07, 94.01, 90.33, 7.222, 18.7, 53.5]
      + CA: [94.17, 95.27, 91.41, 7.253, 19.6, 51.0]
