# The depths are those that fit the paper's parameter counts: 101, 101, 50 and 50.
# Its FLOPs are of the size of multiply-adds, so they are doubled here.
# The paper's DOTA figures are for test, whose labels are not public. Ours are for val.
title: "ORCNN-X Table 2: backbones"
common: {base: orcnn-r101.yaml, scale: 0.5, degrees: 180} # several scales, and rotation
train: {hyp: paper, scale: 1}

variants:
  ResNet: {}
  ResNeXt: {backbone: [[-1, 1, Timm, [resnext101_32x4d.gluon_in1k, [4, 8, 16, 32]]]]}
  ResNeSt: {backbone: [[-1, 1, Timm, [resnest50d.in1k, [4, 8, 16, 32]]]]}
  ResNeSt+: {backbone: [[-1, 1, ResNeStPlus, [resnest50d.in1k, [4, 8, 16, 32]]]]}

tables:
  DOTA:
    data: dota.yaml
    paper:
      columns: [parameters, gflops, map50_95, map50, map75]
      ResNet: [60.13, 565.76, 51.89, 80.63, 56.93]
      ResNeXt: [59.79, 573.16, 52.06, 80.72, 57.01]
      ResNeSt: [44.93, 455.30, 52.25, 81.06, 57.22]
      ResNeSt+: [44.78, 454.84, 52.30, 81.27, 57.34]
