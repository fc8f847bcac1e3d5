extends: dota/retinanet_r
model:
  assigner: {kind: adaptive, threshold: balanced, rescue: false}
  coder: cr3
data:
  flip: 0.5
  rotate: 0.5
  angles: [15, 30, 45, 60, 75, 90, 105, 120, 135, 150, 165, 180,
           195, 210, 225, 240, 255, 270, 285, 300, 315, 330, 345]
