# What the default recipe changes for the dense head of KCFS2. default.yaml explains the keys.
backbone_lr: 0.3
freeze_stem: true
box: 8.0
cls: 1.0
# Without these, a run of half an hour learns by heart how each place was labelled.
variety: 0.6
scale: 0.5
mixup: 0.15
hsv_h: 0.03
sensor: 0.3
blur: 0.2
jpeg: 0.15
weight_decay: 0.15
ema_share: 0.15
