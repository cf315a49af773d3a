# RSOD (Yang Long et al., Wuhan University): one folder per class, each with JPEGImages/ and
# Annotation/xml/. It has no splits, so it is split 7:2:1.
path: datasets/RSOD
format: voc
names: [aircraft, oiltank, overpass, playground]
source: https://github.com/RSIA-LIESMARS-WHU/RSOD-Dataset-
