# ORCNN-X on ResNeSt+ 50. To leave a part out, delete its row or set its switch to False.
nc: 15 # the dataset's class count overrides this

# [from, number, module, args]
backbone:
  - [-1, 1, ResNeStPlus, [resnest50d.in1k, [4, 8, 16, 32], True, True]] # multi-grid, DCSA

head: # the first three rows are the W-PAFPN
  - [-1, 1, DCSA, []]
  - [-1, 1, PAFPN, [256, True]] # lateral shortcuts
  - [-1, 1, ASFF, []]
  - [-1, 1, OrientedRCNN, [nc]]
