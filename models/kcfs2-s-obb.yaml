# kcfs2-s.yaml for oriented boxes.
base: kcfs2-s.yaml
nc: 15
detector: OrientedDense
