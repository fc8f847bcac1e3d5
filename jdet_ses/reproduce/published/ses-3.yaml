title: "SES-Net, table III: AP50 on DOTA (%)"
published_on: DOTA-v1.0's test split, after training on train and val
labels: [Method, Backbone]
columns:
  PL: plane
  BD: baseball-diamond
  BR: bridge
  GTF: ground-track-field
  SV: small-vehicle
  LV: large-vehicle
  SH: ship
  TC: tennis-court
  BC: basketball-court
  ST: storage-tank
  SBF: soccer-ball-field
  RA: roundabout
  HA: harbor
  SP: swimming-pool
  HC: helicopter
  mAP: map
rows:
  - label: [FR-O, R-101]
    published: [79.42, 77.13, 17.70, 64.05, 35.30, 38.02, 37.16, 89.41, 69.64, 59.28, 50.30, 52.91, 47.89, 47.40, 46.30, 54.13]
  - label: [Azimi et al., R-101-FPN]
    published: [81.36, 74.30, 47.70, 70.32, 64.89, 67.82, 69.98, 90.76, 79.06, 78.20, 53.64, 62.90, 67.02, 64.17, 50.23, 68.16]
  - label: [CADNet, R-101-FPN]
    published: [87.80, 82.40, 49.40, 73.50, 71.10, 63.50, 76.60, 90.90, 79.20, 73.30, 48.40, 60.90, 62.00, 67.00, 62.20, 69.90]
  - label: [DRN, H-104]
    published: [88.91, 80.22, 43.52, 63.35, 73.48, 70.69, 84.94, 90.14, 83.85, 84.11, 50.12, 58.41, 67.62, 68.60, 52.50, 70.70]
  - label: [R³Det, R-101-FPN]
    published: [89.54, 81.99, 48.46, 62.52, 70.48, 74.29, 77.54, 90.80, 81.39, 83.54, 61.97, 59.82, 65.44, 67.46, 60.05, 71.69]
  - label: [SCRDet, R-101-FPN]
    published: [89.98, 80.65, 52.09, 68.36, 68.36, 60.32, 72.41, 90.85, 87.94, 86.86, 65.02, 66.68, 66.25, 68.24, 65.21, 72.61]
  - label: [CenterMap, R-101-FPN]
    published: [89.83, 84.41, 54.60, 70.25, 77.66, 78.32, 87.19, 90.66, 84.89, 85.27, 56.46, 69.23, 74.13, 71.56, 66.06, 76.03]
  - label: [Li et al., R-101-FPN]
    published: [90.41, 85.21, 55.00, 78.27, 76.19, 72.19, 82.14, 90.70, 87.22, 86.87, 66.62, 68.43, 75.43, 72.70, 57.99, 76.36]
  - label: [Gliding, R-101-FPN]
    config: dota/gliding
    published: [89.47, 84.63, 51.00, 74.91, 71.56, 74.28, 86.73, 90.86, 79.55, 86.78, 58.68, 70.65, 72.96, 70.76, 59.42, 74.82]
  - label: [Gliding+SES, R-101-FPN]
    config: dota/gliding_ses
    pretrain: imagenet/resnet101_ses
    published: [89.41, 86.83, 51.56, 73.22, 72.59, 75.46, 87.32, 90.59, 87.04, 86.83, 64.54, 70.68, 74.91, 74.21, 67.32, 76.84]
  - label: [S²ANet, R-50-FPN]
    config: dota/s2anet
    published: [88.89, 83.60, 57.74, 81.95, 79.94, 83.19, 89.11, 90.78, 84.87, 87.81, 70.30, 68.25, 78.30, 77.01, 69.58, 79.42]
  - label: [S²ANet+SES, R-50-FPN]
    config: dota/s2anet_ses
    pretrain: imagenet/resnet50_ses
    published: [88.96, 82.99, 56.99, 82.84, 80.75, 85.89, 89.35, 90.58, 86.67, 87.88, 67.96, 69.23, 78.75, 73.04, 75.19, 79.80]
figures:
  - name: ses-figure-5
    kind: detections
    title: "SES-Net, figure 5: detections without and with SES layers"
    rows: {Gliding: 9, Gliding+SES: 10}
    classes: [plane, ship, large-vehicle, tennis-court]
