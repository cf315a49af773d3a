# KCFS2 for a CPU: a pretrained MobileNetV4, KCFS's attention and weighted fusion, and a dense head.
nc: 10

# [from, number, module, args]
backbone:
  - [-1, 1, Timm, [mobilenetv4_conv_small.e2400_r224_in1k, [8, 16, 32]]] # 0
  - [0, 1, Pick, [0]] # 1 P3/8
  - [0, 1, Pick, [1]] # 2 P4/16
  - [0, 1, Pick, [2]] # 3
  - [-1, 1, Conv, [192, 1]] # 4
  - [-1, 1, SPPF, [192, 5]] # 5 P5/32
  - [-1, 1, CoordinateAttention, [32]] # 6

head:
  - [-1, 1, Conv, [96, 1]] # 7
  - [-1, 1, nn.Upsample, [None, 2, nearest]]
  - [[-1, 2], 1, WeightedConcat, []]
  - [-1, 1, C3, [128, False]] # 10
  - [-1, 1, Conv, [64, 1]] # 11
  - [-1, 1, nn.Upsample, [None, 2, nearest]]
  - [[-1, 1], 1, WeightedConcat, []]
  - [-1, 1, C3, [64, False]] # 14 P3/8
  - [-1, 1, Conv, [64, 3, 2]]
  - [[-1, 11, 2], 1, WeightedConcat, []]
  - [-1, 1, C3, [128, False]] # 17 P4/16
  - [-1, 1, Conv, [96, 3, 2]]
  - [[-1, 7], 1, WeightedConcat, []]
  - [-1, 1, C3, [192, False]] # 20 P5/32
  - [[14, 17, 20], 1, Dense, [nc, 64]]
