# A narrow SES-Net10 from scratch, for a small sample of ImageNet on a CPU.
model:
  kind: classifier
  backbone: {kind: ses_net, depth: 10, widths: [32, 128, 256, 512, 512]}
data: {kind: imagenet, image_size: 96, min_crop_area: 0.35}
train:
  steps: 1500
  batch_size: 32
  optimizer: {kind: adamw}
  lr: 2.0e-3
  warmup_steps: 50
  warmup_from: 0.05
  checkpoint_every: 250
