# The default recipe, made for overhead images and for runs of any length.
# A file for --hyp needs only the keys that it changes.
# For an oriented model, default-oriented.yaml changes some of them first.

# Unless options say otherwise
epochs: 100
batch: 0 # views for each device; 0 fits it to the device

# Optimiser
optimizer: Muon # Muon (with AdamW for what is not a hidden convolution), AdamW, Adam or SGD
lr0: 0.004 # the peak learning rate
lrf: 0.01 # the last learning rate, as a share of lr0
stepped: false # true reaches it in two steps, at 8/12 and 11/12 of the run, and not along a line
freeze_stem: false # fixes a pretrained backbone up to its first map, which makes steps quicker
freeze_backbone: false # does that, and fixes all its BatchNorm statistics
backbone_lr: 1.0 # a timm backbone's learning rate, as a share of the others'
momentum: 0.9
nesterov: true # for SGD
max_gradient: 10.0 # a longer gradient is shortened to this
weight_decay: 0.05
nominal_batch: 4 # smaller batches are summed up to this many views per update
warmup_epochs: 3.0 # warm-up lasts this long,
warmup_batches: 30 # or at least this long,
warmup_share: 0.05 # but for no more than this share of the run
warmup_momentum: 0.9 # momentum at the start
warmup_lr: 0.0 # the learning rate at the start,
warmup_bias_lr: 0.0 # and that of the biases
ema: true # whether a moving average of the weights is what is validated and saved
ema_share: 0.05 # the weights are averaged over this share of the run so far; 0 is YOLOv5's rule

# Loss
box_loss: siou # or giou, diou, or ciou as in stock YOLOv5
box: 0.05 # gains of the box, objectness and class terms
obj: 1.0
cls: 0.5
obj_pw: 1.0 # weights of positives
cls_pw: 1.0
fl_gamma: 0.0 # above 0, the focal loss's exponent
label_smoothing: 0.0
anchors: 0 # above 0, how many each level has, in place of the model YAML's
anchor_method: kmeans++ # or kmeans, or coco for YOLOv5's anchors
anchor_t: 4.0 # a label matches the anchors within this factor of its sides
proposals: 2000 # oriented: the boxes that the first stage proposes for a view,
rois: 512 # and how many of them the second learns from
border_anchors: true # oriented: whether anchors that cross a view's border learn too

# Views
crop: 320 # the side of a training view in pixels; 0 trains on whole images
on_object: 0.8 # the share of crops that are placed on an object; the rest fall anywhere
balance: 0.5 # 0 picks that object evenly among objects, and 1 evenly among classes
min_visible: 0.3 # a cut object keeps its label if this much of it shows
ignore_cut: true # whether one that shows less is ignored; false learns it as background
mosaic: 0.5 # the chance that a view is made of four images
mixup: 0.0 # the chance that it is blended with another
scale: 0.3 # zoom, as 1 ± scale
translate: 0.1 # shift of whole images, as a share of the side
degrees: 0.0 # turning, shear and perspective make upright boxes loose, so they are off
shear: 0.0
perspective: 0.0
fliplr: 0.5 # these three chances give all eight flips and quarter turns
flipud: 0.5
transpose: 0.5
hsv_h: 0.015 # hue, saturation and value, as 1 ± gain
hsv_s: 0.5
hsv_v: 0.3
