title: "A²S-Det, table 3: CR³ under stricter IoU thresholds (AP, %)"
published_on: DOTA-v1.0's val split, after training on train
always_val: true
notes:
  - AP50:95, the paper's AP*, is the mean over IoU thresholds of 0.5, 0.55, ..., 0.95.
  - The paper does not say which other modules these models have. Here they are the pair that
    differs in CR³ in its table 2, with AT and without augmentation.
labels: [Method, Evaluation, CR³]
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
  - label: [A²S-Det, AP50, no]
    config: dota/a2s_det_r50
    set: [data.flip=0, data.rotate=0, model.coder=plain]
    published: [89.01, 58.36, 31.82, 44.35, 53.50, 71.34, 86.40, 90.37, 54.91, 85.27, 32.97, 58.13, 51.17, 52.14, 39.59, 59.95]
  - label: [A²S-Det, AP50, yes]
    config: dota/a2s_det_r50
    set: [data.flip=0, data.rotate=0]
    published: [89.12, 59.64, 29.59, 45.10, 58.08, 72.52, 86.13, 90.23, 56.67, 84.98, 34.76, 56.08, 50.82, 51.37, 36.52, 60.11]
  - label: [A²S-Det, AP75, no]
    config: dota/a2s_det_r50
    set: [data.flip=0, data.rotate=0, model.coder=plain]
    iou: 75
    published: [51.23, 9.76, 3.03, 20.93, 19.41, 31.30, 34.12, 80.53, 30.73, 43.24, 5.57, 22.73, 6.94, 6.36, 9.70, 25.04]
  - label: [A²S-Det, AP75, yes]
    config: dota/a2s_det_r50
    set: [data.flip=0, data.rotate=0]
    iou: 75
    published: [54.18, 8.65, 4.55, 23.49, 19.21, 34.85, 34.82, 80.36, 37.20, 40.31, 9.04, 22.55, 7.95, 4.32, 8.77, 26.02]
  - label: [A²S-Det, "AP50:95", no]
    config: dota/a2s_det_r50
    set: [data.flip=0, data.rotate=0, model.coder=plain]
    iou: 50_95
    published: [50.72, 24.47, 10.69, 21.98, 27.20, 37.31, 42.51, 70.42, 29.82, 46.95, 11.28, 29.26, 17.83, 17.73, 18.06, 30.42]
  - label: [A²S-Det, "AP50:95", yes]
    config: dota/a2s_det_r50
    set: [data.flip=0, data.rotate=0]
    iou: 50_95
    published: [53.89, 25.13, 10.32, 22.67, 26.76, 38.55, 42.65, 70.19, 34.54, 46.63, 13.21, 29.73, 17.33, 16.96, 15.22, 30.92]
figures:
  - name: a2s-figure-8
    kind: detections
    title: "A²S-Det, figure 8: detections without and with CR³"
    rows: {Without CR³: 1, With CR³: 2}
    classes: [bridge, harbor, large-vehicle]
