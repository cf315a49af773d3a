# KCFS2 for a GPU: a pretrained ResNet-18, whose plain convolutions suit one, under a wider neck.
nc: 10

# [from, number, module, args]
backbone:
  - [-1, 1, Timm, [resnet18.a1_in1k, [8, 16, 32]]] # 0
  - [0, 1, Pick, [0]] # 1 P3/8
  - [0, 1, Pick, [1]] # 2 P4/16
  - [0, 1, Pick, [2]] # 3
  - [-1, 1, Conv, [384, 1]] # 4
  - [-1, 1, SPPF, [384, 5]] # 5 P5/32
  - [-1, 1, CoordinateAttention, [32]] # 6

head:
  - [-1, 1, Conv, [192, 1]] # 7
  - [-1, 1, nn.Upsample, [None, 2, nearest]]
  - [[-1, 2], 1, WeightedConcat, []]
  - [-1, 2, C3, [256, False]] # 10
  - [-1, 1, Conv, [128, 1]] # 11
  - [-1, 1, nn.Upsample, [None, 2, nearest]]
  - [[-1, 1], 1, WeightedConcat, []]
  - [-1, 2, C3, [128, False]] # 14 P3/8
  - [-1, 1, Conv, [128, 3, 2]]
  - [[-1, 11, 2], 1, WeightedConcat, []]
  - [-1, 2, C3, [256, False]] # 17 P4/16
  - [-1, 1, Conv, [192, 3, 2]]
  - [[-1, 7], 1, WeightedConcat, []]
  - [-1, 2, C3, [384, False]] # 20 P5/32
  - [[14, 17, 20], 1, Dense, [nc, 128, 2]]
