"""The anchor-based, one-stage detector of YOLOv5 and KCFS-YOLOv5."""
