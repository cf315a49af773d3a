# ORCNN-X's DCSA and W-PAFPN at a small width, on three stages of a pretrained ResNet-18: for a CPU.
nc: 15 # the dataset's class count overrides this

# [from, number, module, args]
backbone:
  - [-1, 1, Timm, [resnet18.a1_in1k, [4, 8, 16]]] # 0
  - [0, 1, Pick, [0]] # 1 C2/4
  - [0, 1, Pick, [1]] # 2 C3/8
  - [0, 1, Pick, [2]] # 3 C4/16
  - [-1, 1, Conv, [256, 3, 2]] # 4
  - [-1, 1, SPPF, [256, 5]] # 5 C5/32

head:
  - [[1, 2, 3, 5], 1, DCSA, []]
  - [-1, 1, PAFPN, [48, True]] # lateral shortcuts
  - [-1, 1, ASFF, []]
  - [-1, 1, OrientedRCNN, [nc, 256, 4]] # hidden width, and anchors of 4 strides for small objects
