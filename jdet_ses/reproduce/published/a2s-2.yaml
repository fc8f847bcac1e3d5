title: "A²S-Det, table 2: AP50 on DOTA (%) as each module is added"
published_on: DOTA-v1.0's test split, after training on train and val
labels: [Method, DataAug, AT, CR³]
columns:
  Plane: plane
  BD: baseball-diamond
  Bridge: bridge
  GTF: ground-track-field
  SV: small-vehicle
  LV: large-vehicle
  Ship: ship
  TC: tennis-court
  BC: basketball-court
  ST: storage-tank
  SBF: soccer-ball-field
  RA: roundabout
  Harbor: harbor
  SP: swimming-pool
  HC: helicopter
  mAP: map
rows:
  - label: [RetinaNet-R, no, no, no]
    config: dota/retinanet_r
    published: [88.03, 71.04, 40.27, 50.70, 71.33, 72.99, 84.83, 90.76, 77.12, 82.95, 38.38, 58.91, 55.08, 67.41, 54.29, 66.94]
  - label: [A²S-Det, no, no, no]
    config: dota/a2s_det_r50
    set: [data.flip=0, data.rotate=0, model.coder=plain, model.assigner.threshold=mean_std]
    published: [89.05, 69.67, 40.84, 56.88, 75.95, 72.94, 84.13, 90.66, 73.39, 82.15, 41.90, 62.12, 55.86, 70.17, 50.60, 67.75]
  - label: [A²S-Det, no, yes, no]
    config: dota/a2s_det_r50
    set: [data.flip=0, data.rotate=0, model.coder=plain]
    published: [89.09, 68.68, 42.73, 56.94, 74.39, 73.24, 84.68, 90.74, 73.80, 82.95, 44.03, 59.63, 59.81, 69.64, 50.50, 68.06]
  - label: [A²S-Det, no, yes, yes]
    config: dota/a2s_det_r50
    set: [data.flip=0, data.rotate=0]
    published: [89.08, 70.53, 43.28, 55.89, 74.20, 73.54, 84.92, 90.48, 74.42, 84.05, 42.70, 62.63, 60.31, 68.38, 52.36, 68.45]
  - label: [A²S-Det, yes, yes, yes]
    config: dota/a2s_det_r50
    published: [89.45, 78.52, 42.78, 53.93, 76.37, 74.62, 86.03, 90.68, 83.35, 83.55, 48.58, 60.51, 63.46, 71.33, 53.10, 70.42]
figures:
  - name: a2s-figure-1c
    kind: iou_by_angle
    title: "A²S-Det, figure 1c: the IoU of a box with itself, turned"
  - name: a2s-figure-7
    kind: anchors
    title: "A²S-Det, figure 7: the anchors that each rule makes positive"
    rows: {Fixed threshold: 1, Mean + std: 2, AT: 3}
    classes: [bridge, harbor, ship, large-vehicle]
