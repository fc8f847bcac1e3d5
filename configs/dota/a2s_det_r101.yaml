extends: dota/a2s_det_r50
model:
  backbone: {depth: 101}
train:
  init: timm/resnet101.tv_in1k
