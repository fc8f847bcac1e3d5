extends: quick/s2anet
model:
  kind: gliding
  backbone:
    kind: resnet
    depth: 50
    ses: {noise_variance: 0.005}
  width: 128
  head_init: he
  anchor_scale: 5
  proposals: 1000
  sampled_rois: 256
  head_width: 512
train:
  steps: 2000
