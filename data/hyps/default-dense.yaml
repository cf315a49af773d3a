# What the default recipe changes for the dense head of KCFS2. default.yaml explains the keys.
backbone_lr: 0.3
freeze_stem: true
box: 8.0
cls: 1.0
