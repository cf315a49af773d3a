# Five public datasets as one, all for research only. docs/mixtures.md explains the keys.
# nwpu: NWPU VHR-10 (Gong Cheng et al.). rsod: RSOD (Yang Long et al.), with YOLO labels.
# dota-plus: 469 scenes of DOTA (Gui-Song Xia et al.), with more of its objects as difficult ones.
# hrsc: HRSC2016 (Zikun Liu et al.). psu-cars: drone frames from Prince Sultan University.
path: datasets
names: [airplane, ship, storage tank, baseball diamond, tennis court, basketball court,
  ground track field, harbor, bridge, vehicle, large vehicle, swimming pool, roundabout,
  soccer field, overpass]

sets:
  nwpu:
    data: nwpu.yaml
    data_root: NWPU VHR-10 dataset
    share: 0.22
    # It leaves many boats and cars unlabelled, so those count only in images that label some.
    labelled: [airplane, storage tank, baseball diamond, tennis court, basketball court,
      ground track field, harbor, bridge, overpass]
  dota-plus:
    share: 0.42
    difficult_have_angles: false
    class_map: {plane: airplane, small-vehicle: vehicle, soccer-ball-field: soccer field,
      helicopter: }
    labelled: [airplane, ship, storage tank, baseball diamond, tennis court, basketball court,
      ground track field, harbor, bridge, vehicle, large vehicle, swimming pool, roundabout,
      soccer field, overpass]
  rsod:
    share: 0.17
    class_map: {aircraft: airplane, oiltank: storage tank, playground: ground track field}
    labelled: [airplane, storage tank, baseball diamond, ground track field, bridge, overpass]
  hrsc:
    share: 0.11
    labelled: [airplane, ship, bridge, overpass]
  psu-cars:
    share: 0.08
    validate: false # it shows few places, so any split of it would leak
    class_map: {car: vehicle}
    labelled: [airplane, ship, storage tank, baseball diamond, ground track field, harbor, vehicle]

# The least and the greatest length, with room for a loose box.
metres:
  airplane: [4, 110]
  ship: [2, 500]
  storage tank: [3, 140]
  baseball diamond: [12, 200]
  tennis court: [14, 50]
  basketball court: [10, 50]
  ground track field: [50, 300]
  harbor: [6, 1500]
  bridge: [10, 2000]
  vehicle: [2, 10]
  large vehicle: [4, 40]
  swimming pool: [3, 120]
  roundabout: [6, 300]
  soccer field: [20, 160]
  overpass: [25, 1200]
