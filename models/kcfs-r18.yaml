# KCFS-n's attention, neck and heads on the first three stages of a pretrained ResNet-18.
base: kcfs-n.yaml
neck: BiFPN+P2

# [from, number, module, args]
backbone:
  - [-1, 1, Timm, [resnet18.a1_in1k, [4, 8, 16]]] # 0
  - [0, 1, Pick, [0]] # 1 P2/4
  - [0, 1, Pick, [1]] # 2 P3/8
  - [0, 1, Pick, [2]] # 3 P4/16
  - [-1, 1, Conv, [1024, 3, 2]] # 4
  - [-1, 1, SPP, [1024, [5, 9, 13]]] # 5
  - [-1, 3, C3, [1024, False]] # 6 P5/32
  - [-1, 1, CoordinateAttention, [32]] # 7 section 3.2
