# What the default recipe changes for an oriented model. default.yaml explains the keys.
lr0: 0.002
backbone_lr: 0.5
box: 1.0
obj: 1.0
cls: 1.0
proposals: 256
rois: 96
degrees: 180.0
mosaic: 0.25
