"""KCFS2: one dense head, without anchors, for upright and oriented boxes."""
