# The YOLOv5s graph of v6.0 and later.
nc: 80 # the dataset's class count overrides this
depth_multiple: 0.33
width_multiple: 0.5
anchors: # width, height in pixels; training refits them to the dataset
  - [10, 13, 16, 30, 33, 23] # P3/8
  - [30, 61, 62, 45, 59, 119] # P4/16
  - [116, 90, 156, 198, 373, 326] # P5/32

# [from, number, module, args]
backbone:
  - [-1, 1, Conv, [64, 6, 2, 2]] # 0
  - [-1, 1, Conv, [128, 3, 2]] # 1
  - [-1, 3, C3, [128]] # 2 P2/4
  - [-1, 1, Conv, [256, 3, 2]] # 3
  - [-1, 6, C3, [256]] # 4 P3/8
  - [-1, 1, Conv, [512, 3, 2]] # 5
  - [-1, 9, C3, [512]] # 6 P4/16
  - [-1, 1, Conv, [1024, 3, 2]] # 7
  - [-1, 3, C3, [1024]] # 8
  - [-1, 1, SPPF, [1024, 5]] # 9 P5/32

head:
  - [-1, 1, Conv, [512, 1, 1]] # 10
  - [-1, 1, nn.Upsample, [None, 2, nearest]] # 11
  - [[-1, 6], 1, Concat, [1]] # 12
  - [-1, 3, C3, [512, False]] # 13
  - [-1, 1, Conv, [256, 1, 1]] # 14
  - [-1, 1, nn.Upsample, [None, 2, nearest]] # 15
  - [[-1, 4], 1, Concat, [1]] # 16
  - [-1, 3, C3, [256, False]] # 17 P3 output
  - [-1, 1, Conv, [256, 3, 2]] # 18
  - [[-1, 14], 1, Concat, [1]] # 19
  - [-1, 3, C3, [512, False]] # 20 P4 output
  - [-1, 1, Conv, [512, 3, 2]] # 21
  - [[-1, 10], 1, Concat, [1]] # 22
  - [-1, 3, C3, [1024, False]] # 23 P5 output
  - [[17, 20, 23], 1, Detect, [nc, anchors]] # 24
