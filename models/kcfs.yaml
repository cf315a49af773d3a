# KCFS-YOLOv5 as in the paper: YOLOv5s v5.0 with coordinate attention, BiFPN and a P2 head.
nc: 10 # the dataset's class count overrides this
depth_multiple: 0.33
width_multiple: 0.5
anchors: # width, height in pixels; training refits them to the dataset
  - [5, 6, 8, 15, 16, 11] # P2/4
  - [10, 13, 16, 30, 33, 23] # P3/8
  - [30, 61, 62, 45, 59, 119] # P4/16
  - [116, 90, 156, 198, 373, 326] # P5/32

# [from, number, module, args]
backbone:
  - [-1, 1, Focus, [64, 3]] # 0
  - [-1, 1, Conv, [128, 3, 2]] # 1
  - [-1, 3, C3, [128]] # 2 P2/4
  - [-1, 1, Conv, [256, 3, 2]] # 3
  - [-1, 9, C3, [256]] # 4 P3/8
  - [-1, 1, Conv, [512, 3, 2]] # 5
  - [-1, 9, C3, [512]] # 6 P4/16
  - [-1, 1, Conv, [1024, 3, 2]] # 7
  - [-1, 1, SPP, [1024, [5, 9, 13]]] # 8
  - [-1, 3, C3, [1024, False]] # 9 P5/32
  - [-1, 1, CoordinateAttention, [32]] # 10 section 3.2

head:
  - [-1, 1, Conv, [512, 1, 1]] # 11
  - [-1, 1, nn.Upsample, [None, 2, nearest]] # 12
  - [[-1, 6], 1, WeightedConcat, []] # 13 BiFPN fusion, section 3.3
  - [-1, 3, C3, [512, False]] # 14
  - [-1, 1, Conv, [256, 1, 1]] # 15
  - [-1, 1, nn.Upsample, [None, 2, nearest]] # 16
  - [[-1, 4], 1, WeightedConcat, []] # 17
  - [-1, 3, C3, [256, False]] # 18
  - [-1, 1, Conv, [128, 1, 1]] # 19
  - [-1, 1, nn.Upsample, [None, 2, nearest]] # 20
  - [[-1, 2], 1, WeightedConcat, []] # 21
  - [-1, 1, C3, [128, False]] # 22 P2 output for tiny objects, section 3.4
  - [-1, 1, Conv, [128, 3, 2]] # 23
  - [[-1, 19, 4], 1, WeightedConcat, []] # 24 also reads the backbone directly
  - [-1, 3, C3, [256, False]] # 25 P3 output
  - [-1, 1, Conv, [256, 3, 2]] # 26
  - [[-1, 15, 6], 1, WeightedConcat, []] # 27 also reads the backbone directly
  - [-1, 3, C3, [512, False]] # 28 P4 output
  - [-1, 1, Conv, [512, 3, 2]] # 29
  - [[-1, 11], 1, WeightedConcat, []] # 30
  - [-1, 3, C3, [1024, False]] # 31 P5 output
  - [[22, 25, 28, 31], 1, Detect, [nc, anchors]] # 32
