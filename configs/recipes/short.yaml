# A narrow SES-Net10 from scratch, for small samples of ImageNet and DOTA on a CPU.
pretrain:
  model:
    kind: classifier
    backbone: &backbone {kind: ses_net, depth: 10, widths: [32, 128, 256, 512, 512]}
  data: {kind: imagenet, image_size: 96, min_crop_area: 0.35}
  train:
    steps: 1500
    batch_size: 32
    optimizer: {kind: adamw}
    lr: 2.0e-3
    warmup_steps: 50
    warmup_from: 0.05
    checkpoint_every: 250
finetune:
  extends: quick/s2anet_ses
  model:
    backbone: {<<: *backbone, ses: {noise_variance: 0.01}}
    freeze: false
    width: 64
  data: {tile_size: 256}
  train:
    steps: 2000
    batch_size: 4
    lr: 1.0e-3
    backbone_lr_scale: 1.0
