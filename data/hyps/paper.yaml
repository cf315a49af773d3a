# The KCFS paper states no recipe, so this is its baseline's, YOLOv5's, with the paper's SIoU.
# default.yaml explains the keys.
optimizer: SGD
lr0: 0.01
lrf: 0.01
backbone_lr: 1.0
momentum: 0.937
weight_decay: 0.0005
nominal_batch: 64
warmup_epochs: 3.0
warmup_batches: 100
warmup_share: 1.0
warmup_momentum: 0.8
warmup_bias_lr: 0.1
ema_share: 0.0

box_loss: siou
box: 0.05
obj: 1.0
cls: 0.5
obj_pw: 1.0
cls_pw: 1.0
fl_gamma: 0.0
label_smoothing: 0.0
anchor_t: 4.0

crop: 0
longest: 0.0
on_object: 0.0
balance: 0.0
min_visible: 0.1
ignore_cut: false
mosaic: 1.0
mixup: 0.0
scale: 0.5
translate: 0.1
degrees: 0.0
shear: 0.0
perspective: 0.0
fliplr: 0.5
flipud: 0.0
transpose: 0.0
hsv_h: 0.015
hsv_s: 0.7
hsv_v: 0.4
