# KCFS-YOLOv5 at half the paper's width: the one to train on a CPU.
base: kcfs.yaml
width_multiple: 0.25
