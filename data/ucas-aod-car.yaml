# The cars of UCAS-AOD (Haigang Zhu et al., University of Chinese Academy of Sciences), as in
# the KCFS paper. With no `val`, the images are split 7:2:1.
path: datasets/UCAS-AOD
format: ucas
train: CAR
names: [car]
source: https://hyper.ai/datasets/5419
