# KCFS2 for several datasets: kcfs2-n.yaml with a wider neck, and both kinds of box from one head.
nc: 15

# [from, number, module, args]
backbone:
  - [-1, 1, Timm, [mobilenetv4_conv_small.e2400_r224_in1k, [8, 16, 32]]] # 0
  - [0, 1, Pick, [0]] # 1 P3/8
  - [0, 1, Pick, [1]] # 2 P4/16
  - [0, 1, Pick, [2]] # 3
  - [-1, 1, Conv, [256, 1]] # 4
  - [-1, 1, SPPF, [256, 5]] # 5 P5/32
  - [-1, 1, CoordinateAttention, [32]] # 6

head:
  - [-1, 1, Conv, [128, 1]] # 7
  - [-1, 1, nn.Upsample, [None, 2, nearest]]
  - [[-1, 2], 1, WeightedConcat, []]
  - [-1, 2, C3, [192, False]] # 10
  - [-1, 1, Conv, [96, 1]] # 11
  - [-1, 1, nn.Upsample, [None, 2, nearest]]
  - [[-1, 1], 1, WeightedConcat, []]
  - [-1, 2, C3, [96, False]] # 14 P3/8
  - [-1, 1, Conv, [96, 3, 2]]
  - [[-1, 11, 2], 1, WeightedConcat, []]
  - [-1, 1, C3, [192, False]] # 17 P4/16
  - [-1, 1, Conv, [128, 3, 2]]
  - [[-1, 7], 1, WeightedConcat, []]
  - [-1, 1, C3, [256, False]] # 20 P5/32
  - [[14, 17, 20], 1, DualDense, [nc, 96]]
