# The YOLOv5n graph of v6.0 and later.
base: yolov5s.yaml
width_multiple: 0.25
