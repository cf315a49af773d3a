# What the default recipe changes for the dense head of KCFS2. default.yaml explains the keys.
backbone_lr: 0.3
box: 2.0
cls: 1.0
