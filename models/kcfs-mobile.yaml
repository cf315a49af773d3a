# KCFS-n's attention, neck and heads on a pretrained MobileNetV4.
nc: 10 # the dataset's class count overrides this
depth_multiple: 0.33
width_multiple: 0.25
anchors: # width, height in pixels; training refits them to the dataset
  - [5, 6, 8, 15, 16, 11] # P2/4
  - [10, 13, 16, 30, 33, 23] # P3/8
  - [30, 61, 62, 45, 59, 119] # P4/16
  - [116, 90, 156, 198, 373, 326] # P5/32

# [from, number, module, args]
backbone:
  - [-1, 1, Timm, [mobilenetv4_conv_small.e2400_r224_in1k, [4, 8, 16, 32]]] # 0
  - [0, 1, Pick, [0]] # 1 P2/4
  - [0, 1, Pick, [1]] # 2 P3/8
  - [0, 1, Pick, [2]] # 3 P4/16
  - [0, 1, Pick, [3]] # 4
  - [-1, 1, Conv, [1024, 1, 1]] # 5
  - [-1, 1, SPP, [1024, [5, 9, 13]]] # 6 P5/32
  - [-1, 1, CoordinateAttention, [32]] # 7 section 3.2

head:
  - [-1, 1, Conv, [512, 1, 1]] # 8
  - [-1, 1, nn.Upsample, [None, 2, nearest]] # 9
  - [[-1, 3], 1, WeightedConcat, []] # 10 BiFPN fusion, section 3.3
  - [-1, 3, C3, [512, False]] # 11
  - [-1, 1, Conv, [256, 1, 1]] # 12
  - [-1, 1, nn.Upsample, [None, 2, nearest]] # 13
  - [[-1, 2], 1, WeightedConcat, []] # 14
  - [-1, 3, C3, [256, False]] # 15
  - [-1, 1, Conv, [128, 1, 1]] # 16
  - [-1, 1, nn.Upsample, [None, 2, nearest]] # 17
  - [[-1, 1], 1, WeightedConcat, []] # 18
  - [-1, 1, C3, [128, False]] # 19 P2 output for tiny objects, section 3.4
  - [-1, 1, Conv, [128, 3, 2]] # 20
  - [[-1, 16, 2], 1, WeightedConcat, []] # 21 also reads the backbone directly
  - [-1, 3, C3, [256, False]] # 22 P3 output
  - [-1, 1, Conv, [256, 3, 2]] # 23
  - [[-1, 12, 3], 1, WeightedConcat, []] # 24 also reads the backbone directly
  - [-1, 3, C3, [512, False]] # 25 P4 output
  - [-1, 1, Conv, [512, 3, 2]] # 26
  - [[-1, 8], 1, WeightedConcat, []] # 27
  - [-1, 3, C3, [1024, False]] # 28 P5 output
  - [[19, 22, 25, 28], 1, Detect, [nc, anchors]] # 29
