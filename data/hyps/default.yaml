# The default recipe, made for overhead images and for runs of any length.
# A file for --hyp needs only the keys that it changes.
# Some are changed first: by default-dense.yaml for KCFS2, and default-oriented.yaml for ORCNN-X.

# Defaults for --epochs and --batch-size
epochs: 100 # the length of the run
batch: 0 # crops per batch on each device; 0 fits it to the device

# Optimiser
optimizer: Muon # Muon (with AdamW for what is not a hidden convolution), AdamW, Adam or SGD
lr0: 0.004 # the peak learning rate
lrf: 0.01 # the last learning rate, as a share of lr0
stepped: false # true decays the learning rate in two steps, at 8/12 and 11/12 of the run
freeze_stem: false # freezes a pretrained backbone up to its first map, which makes steps quicker
freeze_backbone: false # freezes as freeze_stem does, and the backbone's BatchNorm statistics too
backbone_lr: 1.0 # a timm backbone's learning rate, as a share of that of the other layers
momentum: 0.9 # the optimiser's momentum after warm-up
nesterov: true # whether SGD uses Nesterov momentum
max_gradient: 10.0 # the gradient's norm is clipped to this
weight_decay: 0.05 # the optimiser's weight decay
nominal_batch: 4 # gradients of smaller batches accumulate up to this many crops per update
warmup_epochs: 3.0 # the length of warm-up, in epochs
warmup_batches: 30 # the least length of warm-up, in batches
warmup_share: 0.05 # the greatest length of warm-up, as a share of the run
warmup_momentum: 0.9 # the momentum at the start of warm-up
warmup_lr: 0.0 # the weights' learning rate at the start of warm-up
warmup_bias_lr: 0.0 # the biases' learning rate at the start of warm-up
ema: true # whether to validate and save a moving average of the weights (EMA)
ema_share: 0.05 # the EMA spans this share of the run so far; 0 is YOLOv5's rule

# Loss
box_loss: siou # the IoU loss of one-stage models: siou, giou, diou, or ciou as in stock YOLOv5
box: 0.05 # the gain of the box loss
obj: 1.0 # the gain of the objectness loss, and of ORCNN-X's proposal loss
cls: 0.5 # the gain of the class loss
obj_pw: 1.0 # YOLOv5: the weight of positives in the objectness loss
cls_pw: 1.0 # YOLOv5: the weight of positives in the class loss
fl_gamma: 0.0 # one stage: the focal loss's exponent; 0 is plain cross-entropy
label_smoothing: 0.0 # how far class targets move from one-hot towards uniform
anchors: 0 # anchors per level; 0 keeps the model YAML's
anchor_method: kmeans++ # how anchors are fitted: kmeans++, kmeans, or coco for YOLOv5's own
anchor_t: 4.0 # YOLOv5: a label matches the anchors within this factor of its sides
angle: 2.0 # KCFS2: the gain of the angle loss
topk: 10 # KCFS2: the cells that learn each label
iou_power: 2.0 # KCFS2: those cells have the highest IoU to this power,
score_power: 0.5 # times their score to this one
crowding: 0.5 # KCFS2: each of a class's n labels in a crop weighs n to the power of minus this
unlabelled_score: 1.0 # KCFS2: the score not to exceed for a class that an image does not label
proposals: 2000 # ORCNN-X: the boxes that the first stage proposes for each crop
rois: 512 # ORCNN-X: the proposals of each crop that the second stage learns from
border_anchors: true # ORCNN-X: whether anchors that cross a crop's border are trained too

# Crops and augmentation
crop: 320 # the side of a training crop in pixels; 0 trains on whole images
longest: 0.5 # objects longer than this share of a crop go to coarser passes; 0 has one pass
any_scale: false # true learns every object at every size, for images of unknown resolution
on_object: 0.8 # the share of crops that are placed on an object; the rest fall anywhere
balance: 0.5 # 0 picks a crop's object evenly among objects, and 1 evenly among classes
variety: 0.0 # 0 picks it evenly among a class's objects, and 1 evenly among that class's images
min_visible: 0.3 # an object that a crop cuts keeps its label if this share of it shows
ignore_cut: true # true ignores an object cut below min_visible; false learns it as background
mosaic: 0.5 # the chance that a crop is made of four images
mixup: 0.0 # the chance that a crop is blended with another
scale: 0.3 # random zoom, by a factor of 1 ± scale
translate: 0.1 # random shift of whole images, as a share of the side
degrees: 0.0 # random rotation, in ± degrees; off because it makes upright boxes loose
shear: 0.0 # random shear, in ± degrees; off because it makes upright boxes loose
perspective: 0.0 # random perspective, up to 0.001; off because it makes upright boxes loose
fliplr: 0.5 # the chance of a left-right flip
flipud: 0.5 # the chance of an up-down flip
transpose: 0.5 # the chance of swapping x and y; with the flips it gives all quarter turns
hsv_h: 0.015 # random hue, by a factor of 1 ± hsv_h
hsv_s: 0.5 # random saturation, by a factor of 1 ± hsv_s
hsv_v: 0.3 # random brightness, by a factor of 1 ± hsv_v
sensor: 0.0 # the chance of another gamma, contrast and white balance, grey or swapped bands
haze: 0.0 # the chance of haze
blur: 0.0 # the chance of blur, or of sharpening
noise: 0.0 # the chance of noise
jpeg: 0.0 # the chance of strong JPEG compression
