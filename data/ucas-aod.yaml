# UCAS-AOD (Haigang Zhu et al., University of Chinese Academy of Sciences): the folders CAR,
# PLANE and, for background, Neg. It has no splits, so it is split 7:2:1.
path: datasets/UCAS-AOD
format: ucas
names: [car, plane]
source: https://hyper.ai/datasets/5419
