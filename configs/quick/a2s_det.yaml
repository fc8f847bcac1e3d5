extends: quick/s2anet
model:
  kind: retinanet
  backbone: {kind: resnet, depth: 50}
  width: 128
  head_init: he
  tower_depth: 2
  assigner: {kind: adaptive}
  coder: cr3
  max_detections: 4000
train:
  steps: 2000
