# The paper's DOTA figures are for test, whose labels are not public. Ours are for val.
title: "ORCNN-X Table 4: the parts of W-PAFPN"
common: {base: orcnn-x-101.yaml, scale: 0.5, degrees: 180} # several scales, and rotation
train: {hyp: paper, scale: 1}
cumulative: true

variants:
  FPN: {head: [[-1, 1, FPN, [256]], [-1, 1, OrientedRCNN, [nc]]]}
  PAFPN: {head: [[-1, 1, PAFPN, [256]], [-1, 1, OrientedRCNN, [nc]]]}
  + DCSA: {head: [[-1, 1, DCSA, []], [-1, 1, PAFPN, [256]], [-1, 1, OrientedRCNN, [nc]]]}
  + shortcuts: {head: [[-1, 1, DCSA, []], [-1, 1, PAFPN, [256, True]], [-1, 1, OrientedRCNN, [nc]]]}
  + ASFF:
    head: [[-1, 1, DCSA, []], [-1, 1, PAFPN, [256, True]], [-1, 1, ASFF, []], [-1, 1, OrientedRCNN, [nc]]]

tables:
  HRSC2016 under VOC07:
    data: hrsc2016.yaml
    train: {imgsz: 800, scale: null, epochs: 36}
    val: {protocol: voc07, task: test}
    paper:
      columns: [map50]
      FPN: [90.61]
      PAFPN: [90.69]
      + DCSA: [90.77]
      + shortcuts: [90.80]
      + ASFF: [90.84]
  HRSC2016 under VOC12:
    data: hrsc2016.yaml
    train: {imgsz: 800, scale: null, epochs: 36}
    val: {protocol: voc12, task: test}
    paper:
      columns: [map50]
      FPN: [97.95]
      PAFPN: [98.17]
      + DCSA: [98.46]
      + shortcuts: [98.63]
      + ASFF: [98.97]
  DOTA:
    data: dota.yaml
    paper:
      columns: [map50]
      FPN: [81.27]
      PAFPN: [81.38]
      + DCSA: [81.63]
      + shortcuts: [81.70]
      + ASFF: [81.97]
