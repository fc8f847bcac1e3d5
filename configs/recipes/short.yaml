# A narrow SES-Net10 from scratch, for small samples of ImageNet and DOTA on a CPU.
pretrain:
  extends: quick/ses_net
finetune:
  extends: quick/s2anet_ses
  model:
    backbone:
      kind: ses_net
      depth: 10
      widths: [32, 128, 256, 512, 512]
      ses: {noise_variance: 0.01}
    freeze: false
    width: 64
  data: {tile_size: 256}
  train:
    steps: 2000
    batch_size: 4
    lr: 1.0e-3
    backbone_lr_scale: 1.0
