# Oriented R-CNN on ResNet-101: the baseline of ORCNN-X.
nc: 15 # the dataset's class count overrides this

# [from, number, module, args]
backbone:
  - [-1, 1, Timm, [resnet101.a1_in1k, [4, 8, 16, 32]]]

head:
  - [-1, 1, FPN, [256]]
  - [-1, 1, OrientedRCNN, [nc]]
