# kcfs2-n.yaml for oriented boxes.
base: kcfs2-n.yaml
nc: 15
detector: OrientedDense
