"""Operations on boxes: IoU and its losses, rotated IoU, NMS and RoIAlign."""
