title: "A²S-Det, table 1: AP50 on DOTA (%)"
published_on: DOTA-v1.0's test split, after training on train and val
notes:
  - As the paper's table 2 shows, RetinaNet-R is trained without augmentation and A²S-Det with it.
labels: [Method, Backbone]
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
  - label: [FR-O, ResNet-101]
    published: [79.09, 69.12, 17.17, 63.49, 34.20, 37.16, 36.20, 89.19, 69.60, 58.96, 49.4, 52.52, 46.69, 44.80, 46.30, 52.93]
  - label: [R-DFPN, ResNet-101]
    published: [80.92, 65.82, 33.77, 58.94, 55.77, 50.94, 54.78, 90.33, 66.34, 68.66, 48.73, 51.76, 55.10, 51.32, 35.88, 57.94]
  - label: [R²CNN, VGG16]
    published: [80.94, 65.67, 35.34, 67.44, 59.92, 50.91, 55.81, 90.67, 66.92, 72.39, 55.06, 52.23, 55.14, 53.35, 48.22, 60.67]
  - label: [RRPN, VGG16]
    published: [88.52, 71.20, 31.66, 59.30, 51.85, 56.19, 57.25, 90.81, 72.84, 67.38, 56.69, 52.84, 53.08, 51.94, 53.58, 61.01]
  - label: [RoI-Transformer, ResNet-101]
    published: [88.64, 78.52, 43.44, 75.92, 68.81, 73.68, 83.59, 90.74, 77.27, 81.46, 58.39, 53.54, 62.83, 58.93, 47.67, 69.56]
  - label: [SSD, SSD]
    published: [39.83, 9.09, 0.64, 13.18, 0.26, 0.39, 1.11, 16.24, 27.57, 9.23, 27.16, 9.09, 3.03, 1.05, 1.01, 10.59]
  - label: [YOLOv2, DarkNet-19]
    published: [39.57, 20.29, 36.58, 23.42, 8.85, 2.09, 4.82, 44.34, 38.35, 34.65, 16.02, 37.62, 47.23, 25.5, 7.45, 21.39]
  - label: [IENet, ResNet-101]
    published: [57.14, 80.20, 64.54, 39.82, 32.07, 49.71, 65.01, 52.58, 81.45, 44.66, 78.51, 46.54, 56.73, 64.40, 64.24, 57.14]
  - label: [Axis-Learning, ResNet-101]
    published: [79.53, 77.15, 38.59, 61.15, 67.53, 70.49, 76.30, 89.66, 79.07, 83.53, 47.27, 61.01, 56.28, 66.06, 36.05, 65.98]
  - label: [RetinaNet-R, ResNet-50]
    config: dota/retinanet_r
    published: [88.03, 71.04, 40.27, 50.70, 71.33, 72.99, 84.83, 90.76, 77.12, 82.95, 38.38, 58.91, 55.08, 67.41, 54.29, 66.94]
  - label: [O²-DNet, 104-Hourglass]
    published: [89.31, 82.14, 47.33, 61.21, 71.32, 74.03, 78.62, 90.76, 82.23, 81.36, 60.93, 60.17, 58.21, 66.98, 61.03, 71.04]
  - label: [R3Det, ResNet-101]
    published: [89.54, 81.99, 48.46, 62.52, 70.48, 74.29, 77.54, 90.80, 81.39, 83.54, 61.97, 59.82, 65.44, 67.46, 60.05, 71.69]
  - label: [A²S-Det, ResNet-50]
    config: dota/a2s_det_r50
    published: [89.45, 78.52, 42.78, 53.93, 76.37, 74.62, 86.03, 90.68, 83.35, 83.55, 48.58, 60.51, 63.46, 71.33, 53.10, 70.42]
  - label: [A²S-Det, ResNet-101]
    config: dota/a2s_det_r101
    published: [89.59, 77.89, 46.37, 56.47, 75.86, 74.83, 86.07, 90.58, 81.09, 83.71, 50.21, 60.94, 65.29, 69.77, 50.93, 70.64]
figures:
  - name: a2s-figure-6
    kind: detections
    title: "A²S-Det, figure 6: its detections, beside its baseline's"
    rows: {RetinaNet-R: 10, A²S-Det: 13}
    classes: [ship, harbor, small-vehicle, plane]
