# NWPU VHR-10 (Gong Cheng et al., Northwestern Polytechnical University), for research use:
# 650 images with 3,896 objects, and 150 without. It downloads itself if it is not at `path`.
path: datasets/NWPU VHR-10 dataset
format: nwpu
train: splits/nwpu/train.txt # 560 images
val: splits/nwpu/val.txt # 160
test: splits/nwpu/test.txt # 80
names:
  - airplane
  - ship
  - storage tank
  - baseball diamond
  - tennis court
  - basketball court
  - ground track field
  - harbor
  - bridge
  - vehicle
source: https://huggingface.co/datasets/isaaccorley/vhr10
mirror:
  repository: isaaccorley/vhr10
  revision: 60ecc4be33609184e2224606858cd00b7daba8df
  file: NWPU VHR-10 dataset.zip
  sha256: 3e8c0299bad6b5d2b4d4034095c3581f50a02bc0dcb97fca70f6ad739f7cbf53
