# The whole job in miniature, on data that it draws itself.
generate: {images_per_class: 200, scenes: 200, scene_size: 256}
pretrain:
  model:
    kind: classifier
    backbone: &backbone {kind: ses_net, depth: 10, widths: [32, 64, 128, 128, 128]}
  data: {kind: imagenet, image_size: 64, min_crop_area: 0.5}
  train:
    steps: 300
    batch_size: 32
    optimizer: {kind: adamw}
    lr: 3.0e-3
    warmup_steps: 20
    checkpoint_every: 100
finetune:
  model:
    kind: s2anet
    backbone: *backbone
    freeze: false
    width: 64
    head_init: he
  data: {kind: dota, tile_size: 128, overlap: 0.5, rotate: 0.75, angles: [90, 180, 270]}
  train:
    steps: 800
    batch_size: 8
    optimizer: {kind: adamw}
    lr: 2.0e-3
    schedule: {kind: linear, cooldown: 0.5}
    warmup_steps: 50
    warmup_from: 0.05
    clip: 10
    checkpoint_every: 200
