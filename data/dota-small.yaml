# 341 of the smaller scenes of DOTA (Gui-Song Xia et al.), for academic use, as images/*.jpg and
# labelTxt/ without difficult flags. It compares detectors quickly; its scores are not DOTA's.
path: datasets/dota-small
format: dota
train: splits/dota-small/train.txt # 256 scenes
val: splits/dota-small/val.txt # 85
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
