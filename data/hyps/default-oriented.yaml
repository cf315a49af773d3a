# What the default recipe changes for ORCNN-X. default.yaml explains the keys.
backbone_lr: 0.15
freeze_stem: true
box: 1.0
obj: 1.0
cls: 3.0
proposals: 256
rois: 96
balance: 0.75
degrees: 180.0
mosaic: 0.25
