# A short run from public weights, for a small data set on a small machine.
model:
  kind: s2anet
  backbone: {kind: resnet, depth: 50}
  width: 128
  head_init: he
data:
  kind: dota
  tile_size: 512
  overlap: 0.25
  balance: 0.2
  rotate: 0.75
  angles: [90, 180, 270]
train:
  init: timm/resnet50.tv_in1k
  steps: 3000
  batch_size: 2
  optimizer: {kind: adamw}
  lr: 5.0e-4
  backbone_lr_scale: 0.2
  schedule: {kind: linear, cooldown: 0.5}
  warmup_steps: 100
  warmup_from: 0.05
  clip: 10
  checkpoint_every: 250
