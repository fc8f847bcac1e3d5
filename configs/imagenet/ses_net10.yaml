# The SES-Net paper's ImageNet recipe. Passes of 32 give batch norms the statistics of one GPU in 8.
model:
  kind: classifier
  backbone: {kind: ses_net, depth: 10}
data:
  kind: imagenet
train:
  epochs: 100
  batch_size: 256
  pass_size: 32
  optimizer: {kind: sgd, momentum: 0.9, weight_decay: 1.0e-4}
  lr: 0.1
  schedule: {kind: cosine}
