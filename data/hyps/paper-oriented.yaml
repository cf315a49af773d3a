# The ORCNN-X paper states no recipe, so this is its baseline's: Oriented R-CNN's for DOTA.
# default.yaml explains the keys.
epochs: 12
batch: 2
optimizer: SGD
lr0: 0.005
backbone_lr: 1.0
stepped: true
freeze_stem: true
freeze_backbone: true
momentum: 0.9
nesterov: false
max_gradient: 35.0
weight_decay: 0.0001
nominal_batch: 2
warmup_epochs: 0.0
warmup_batches: 500
warmup_share: 1.0
warmup_momentum: 0.9
warmup_lr: 0.001667
warmup_bias_lr: 0.001667
ema: false
ema_share: 0.0

box: 1.0
obj: 1.0
cls: 1.0
proposals: 2000
rois: 512
border_anchors: false

crop: 1024
longest: 0.0
on_object: 1.0
balance: 0.5 # so that crowds of cars do not draw nearly all crops
min_visible: 0.7
ignore_cut: false
mosaic: 0.0
scale: 0.0
translate: 0.0
degrees: 0.0
flipud: 0.5
transpose: 0.0
hsv_h: 0.0
hsv_s: 0.0
hsv_v: 0.0
