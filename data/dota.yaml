# DOTA v1.0 (Gui-Song Xia et al.), for academic use, as published: whole scenes in images/, beside
# labelTxt/. Its test labels are not public.
path: datasets/DOTA
format: dota
train: train/images # 1,411 scenes
val: val/images # 458
names: # in the order of the devkit
  - plane
  - baseball-diamond
  - bridge
  - ground-track-field
  - small-vehicle
  - large-vehicle
  - ship
  - tennis-court
  - basketball-court
  - storage-tank
  - soccer-ball-field
  - roundabout
  - harbor
  - swimming-pool
  - helicopter
source: https://captain-whu.github.io/DOTA/dataset.html
